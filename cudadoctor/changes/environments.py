"""Puts a Python environment's packages back as they were, with pip, uv or conda."""

from __future__ import annotations

import re

from cudadoctor.changes.journal import Entry
from cudadoctor.changes.managers import execute, installed, unattended
from cudadoctor.errors import StepFailed
from cudadoctor.steps import Packages
from cudadoctor.support.tables import table


def index_of(name: str, version: str) -> tuple[str, ...]:
    """Only PyTorch's own index has the builds whose versions end in a variant: 2.5.1+cpu."""
    variant = re.search(r"\+(cpu|cu\d+|rocm[\d.]+|xpu)$", version)
    return ("--index-url", table("torch")["index"] + variant[1]) if variant and name.startswith("torch") else ()


def reinstalls(step: Packages, old: dict[str, str]) -> list[Packages]:
    """Without force, pip would take 2.5.1+cu124 to be the 2.5.1 that it is asked for."""
    if step.manager == "conda":
        channels = dict.fromkeys(spec.rpartition("::")[0] for spec in old.values())
        options = ("--override-channels", *(f"--channel={channel}" for channel in channels))
        return [step._replace(install=tuple(old.values()), options=options)] * bool(old)
    pins: dict[tuple[str, ...], list[str]] = {}
    for name, version in old.items():
        pins.setdefault(index_of(name, version), []).append(f"{name}=={version}")
    forced = ("--no-deps", "--force-reinstall")
    return [step._replace(install=tuple(group), options=(*forced, *index)) for index, group in pins.items()]


def restore(step: Packages, changes: Entry, now: dict[str, str]) -> str:
    """Returns what was left. The old come back before the new go, so that a failure leaves what works."""
    had = changes["had"]
    if later := [name for name, got in changes.get("got", {}).items() if now.get(name) not in (got, had.get(name))]:
        return f"The packages stay as they are, because {', '.join(later)} changed since."
    returning = reinstalls(step, {name: old for name, old in had.items() if now.get(name) != old})
    for done, again in enumerate(returning):
        try:
            execute(unattended(again)[0], root=False)
        except StepFailed as failure:
            commands = " && ".join(left.show() for left in returning[done:])
            return f"{failure}\nThe new packages stay. To put the old ones back, run: {commands}"
    if added := tuple(installed(step).keys() & changes["added"]):
        execute(unattended(step._replace(remove=added))[0], root=False)
        # Wheels can share files, as those of two CUDA releases do, and the one that goes takes them along.
        for again in returning if step.manager != "conda" else ():
            execute(unattended(again)[0], root=False)
    return ""
