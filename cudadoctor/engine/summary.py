"""One line for each area of the machine, for every form of report."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from cudadoctor.compat.drivers import driver_level, driver_version
from cudadoctor.compat.gpus import gpu_line
from cudadoctor.facts import Facts
from cudadoctor.support.versions import dotted

if TYPE_CHECKING:
    from cudadoctor.engine.verdict import Report


class Area(NamedTuple):
    name: str
    state: str  # ok, absent, unknown, warning or error
    text: str


def abilities_present(facts: Facts) -> set[str]:
    """The abilities worth a verdict even when nobody needs them."""
    optional = {
        "python": facts.python.frameworks,
        "nsight": facts.nsight.apps or facts.nsight.profilers,
        "cutlass": facts.project.cutlass,
    }
    return {"build", "run", *(ability for ability, found in optional.items() if found)}


def driver_line(facts: Facts) -> str:
    module, level = facts.kernel.loaded, driver_level(facts)
    library = facts.cuda.library
    if module and library and library.version not in ("", module.version) and not facts.cuda.starts:
        return f"module {module.version}, library {library.version}"
    parts = (driver_version(facts), "open module" * bool(module and module.open), level and f"for CUDA {dotted(level)}")
    return ", ".join(str(part) for part in parts if part)


def toolkit_line(facts: Facts) -> str:
    chain = facts.toolchain
    others = ", ".join(dotted(toolkit.release) for toolkit in chain.toolkits if toolkit != chain.active)
    if chain.active:
        return f"{chain.active}" + f"; also {others}" * bool(others)
    return f"CUDA {others}, not on PATH" * bool(others)


def nsight_line(facts: Facts) -> str:
    return ", ".join([*(app.name for app in facts.nsight.apps), *facts.nsight.profilers])


def trials_line(facts: Facts) -> str:
    verbs = {"build": "built", "run": "ran"}
    return ", ".join(f"{t.name} {verbs[t.stage] if t.passed else f'failed to {t.stage}'}" for t in facts.trials)


def areas(report: Report) -> Iterator[Area]:
    facts = report.facts
    lines = (  # name, text, whether it is shown when empty, the probes behind it, the rule subjects about it
        ("GPU", gpu_line(facts), True, "hardware cuda", "gpu scheduler env.visible-devices container.no-gpu needs.gpu"),
        (
            "Driver",
            driver_line(facts),
            True,
            "cuda kernel loader",
            "driver device wsl container.gpu-revoked needs.driver",
        ),
        ("Toolkit", toolkit_line(facts), True, "toolchain", "toolkit path env.cuda-home needs.toolkit"),
        ("Compiler", str(facts.toolchain.compiler or ""), bool(facts.toolchain.toolkits), "toolchain", "compiler"),
        ("Python", ", ".join(map(str, facts.python.frameworks)), False, "python", "python"),
        ("CUTLASS", str(facts.project.cutlass or ""), False, "", "cutlass"),
        ("Nsight", nsight_line(facts), False, "", "nsight"),
        ("Kernels", trials_line(facts), False, "", "deep"),
    )
    for name, text, always, probes, subjects in lines:
        about = [f for f in report.findings if {f.rule, f.rule.partition(".")[0]} & set(subjects.split())]
        worst = next((f.severity for f in about if f.severity != "info"), "")
        if name == "Kernels" and not all(trial.passed for trial in facts.trials):  # under whichever rule it is told
            worst = "warning" if report.ok else "error"
        if facts.unknown.keys() & probes.split():
            yield Area(name, "unknown", text or "unknown")
        elif text or always:
            yield Area(name, worst or ("ok" if text else "absent"), text or "none")


def details(facts: Facts) -> Iterator[tuple[str, str]]:
    """What `-v` and a bug report add."""
    yield "needs", facts.wants.file
    yield "kernel", facts.system.kernel
    yield "glibc", dotted(facts.system.glibc)
    yield "libcuda", facts.cuda.library.real if facts.cuda.library else ""
    yield "nvcc", facts.toolchain.command
    yield from (("toolkit", f"{dotted(t.version)} in {t.root} ({t.layout})") for t in facts.toolchain.toolkits)
    yield from (("compiler", str(compiler)) for compiler in facts.toolchain.others)
    yield from (("package", f"{name} {version}") for name, version in facts.kernel.packages.items())
    yield from facts.system.env.items()


def machine_line(facts: Facts) -> str:
    system = facts.system
    place = "WSL" * (system.platform == "wsl")
    return ", ".join(filter(None, (system.name, system.machine, place, system.container and f"in {system.container}")))
