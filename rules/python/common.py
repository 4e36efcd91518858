"""What the rules about Python frameworks have in common."""

from __future__ import annotations

from cudadoctor.facts import Facts
from cudadoctor.facts.python import Framework
from cudadoctor.facts.wants import Ability

PYTHON: tuple[Ability, ...] = ("python",)
A_GPU = ("gpu.passthrough", "container.no-gpu")  # without one, no build is better than another


def imported_from(facts: Facts, framework: Framework) -> str:
    return f"{facts.python.executable} imports it from {framework.site}" if framework.site else ""


def cuda_builds_of_unknown_release(facts: Facts) -> list[Framework]:
    return [framework for framework in facts.python.frameworks if framework.build == "CUDA" and not framework.cuda]
