"""Chooses among PyTorch's wheels."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from cudadoctor.compat.drivers import driver_runs
from cudadoctor.compat.gpus import code_runs, gpus
from cudadoctor.facts import Facts
from cudadoctor.facts.python import Framework
from cudadoctor.support.tables import table
from cudadoctor.support.versions import Version, dotted, version


def between(number: Version, ends: list[str]) -> bool:
    return version(ends[0]) <= number[:2] <= version(ends[1])


def variants(facts: Facts, release: str) -> dict[Version, tuple[int, ...]]:
    """The architectures of each wheel of a release of torch, by its CUDA."""
    arm = facts.system.machine == "aarch64"
    rows = (row for row in table("torch")["variant"] if row.get("arm", False) == arm)
    return {version(row["cuda"]): tuple(row["targets"]) for row in rows if between(version(release), row["torch"])}


def candidates(facts: Facts, torch: Framework, level: Version) -> Iterator[tuple[dict[str, Any], Version]]:
    """The series and variants that suit the interpreter, the C library, the driver and every GPU."""
    python, glibc = facts.python.version, facts.system.glibc
    audio = any(companion.package.name == "torchaudio" for companion in torch.companions)
    for row in table("torch")["series"]:
        if (python and not between(python, row["python"])) or (glibc and glibc < version(row.get("glibc", ""))):
            continue
        for cuda, targets in variants(facts, row["torch"]).items():
            serves = all(code_runs(targets, gpu.capability) for gpu in gpus(facts) if gpu.capability)
            complete = not audio or cuda in variants(facts, row.get("audio", row["torch"]))
            if serves and complete and driver_runs(level, cuda):
                yield row, cuda


def wheels(facts: Facts, torch: Framework, level: Version, major: int) -> tuple[Version, list[str], list[str]] | None:
    """The CUDA release, the requirements and pip's options. `major`, if not 0, is the only CUDA that will do.

    The smallest move wins: the installed series or the nearest one, in the variant that it has if that suits, and
    otherwise in the newest that the driver serves in full.
    """
    installed = (*version(torch.version), 0, 0)
    nvcc = facts.toolchain.active.release[:1] if facts.toolchain.active else ()

    def merit(choice: tuple[dict[str, Any], Version]) -> tuple[object, ...]:
        series, cuda = version(choice[0]["torch"]), choice[1]
        distance = abs((series[0] - installed[0]) * 100 + series[1] - installed[1])
        served = cuda <= level
        return -distance, series, cuda == torch.cuda, cuda[:1] == nvcc, served, cuda if served else (-cuda[0], -cuda[1])

    fitting = [choice for choice in candidates(facts, torch, level) if major in (0, choice[1][0])]
    if not fitting:
        return None
    row, cuda = max(fitting, key=merit)
    patch = min(installed[2], row["patch"]) if version(row["torch"]) == installed[:2] else row["patch"]
    release, variant = f"{row['torch']}.{patch}", "cu" + dotted(cuda).replace(".", "")
    numbers = {"torch": release, "torchvision": f"{row['vision']}.{patch}", "torchaudio": row.get("audio", release)}
    names = ["torch", *(companion.package.name for companion in torch.companions)]
    # Without the variant in the pin, pip would be content with the same version of another build.
    pins = [f"{name}=={numbers[name]}+{variant}" for name in names]
    return cuda, pins, ["--index-url", table("torch")["index"] + variant]
