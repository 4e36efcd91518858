"""Builds of the Python frameworks that suit this machine, installed the way that the environment was made."""

from __future__ import annotations

import os
from collections.abc import Sequence
from shlex import quote

from cudadoctor.compat.drivers import driver_level, driver_runs
from cudadoctor.compat.frameworks import providers
from cudadoctor.compat.gpus import code_runs, gpus
from cudadoctor.compat.toolkits import release_architectures
from cudadoctor.facts import Facts
from cudadoctor.facts.python import TITLES, Framework
from cudadoctor.recipes import driver, python_torch
from cudadoctor.steps import Fix, Packages, Run, Step, Tell, advice, fix
from cudadoctor.support.places import data_folder
from cudadoctor.support.tables import table
from cudadoctor.support.versions import Version, dotted, version


def install(facts: Facts, wanted: Sequence[str], remove: Sequence[str] = (), options: Sequence[str] = ()) -> list[Step]:
    """Into the user's environment, or into a new one where that must not be written to."""
    python, has_uv = facts.python, "uv" in facts.system.programs
    if python.locked:
        folder = os.path.join(data_folder(facts.system.home, facts.system.env), f"python{dotted(python.version)}")
        create = ("uv", "venv", "--allow-existing", "--python", python.executable) if has_uv else ()
        return [
            Run((*(create or (python.executable, "-m", "venv")), folder)),
            Packages("uv" if has_uv else "pip", (*wanted,), program=f"{folder}/bin/python", options=(*options,)),
            Tell(
                f"{python.executable} {python.locked}, so use the new environment: source {quote(folder)}/bin/activate"
            ),
        ]
    has_pip = "pip" in python.packages
    uv = has_uv and (not has_pip or any(framework.installer == "uv" for framework in python.frameworks))
    change = Packages("uv" if uv else "pip", (*wanted,), (*remove,), program=python.executable, options=(*options,))
    return [change] if uv or has_pip else [Run((python.executable, "-m", "ensurepip")), change]


def repair(facts: Facts, framework: Framework, summary: str, wanted: Sequence[str], remove: Sequence[str] = ()) -> Fix:
    """Change single wheels. Where that is not pip's to do, the whole framework is installed afresh."""
    if facts.python.locked or framework.installer == "conda":
        return fitting(facts, framework)
    return fix(summary, *install(facts, wanted, remove))


def fitting(facts: Facts, framework: Framework, other: bool = False) -> Fix:
    """A build for the GPUs and the driver. With `other`, one for the CUDA that it has now is known not to do."""
    title, platform = TITLES[framework.name], facts.system.platform
    if platform == "jetson":
        return advice(f"Install the {title} that NVIDIA builds for this JetPack; the usual wheels do not run on it.")
    if platform == "windows" and framework.name in ("jax", "tensorflow"):
        return advice(f"Run {title} in WSL 2: it has no current CUDA build for Windows itself.")
    if found := build(facts, framework, driver_level(facts), other=other):
        return found
    if build(facts, framework, (), other=other):
        return Fix(f"No {title} for this GPU runs on this driver: update it.", driver.install_compatible(facts).steps)
    hint = "Hide the odd GPU with CUDA_VISIBLE_DEVICES, or build" if len(gpus(facts)) > 1 else "Build"
    return advice(
        f"No known {title} wheel suits this GPU and Python {dotted(facts.python.version)}. {hint} from source."
    )


def build(facts: Facts, framework: Framework, level: Version, major: int = 0, other: bool = False) -> Fix | None:
    if framework.installer == "conda" and not facts.python.locked:
        return from_conda(facts, framework, level, major)
    if framework.name != "torch":
        return from_extras(facts, framework, level, major, other)
    found = python_torch.wheels(facts, framework, level, major)
    if not found:
        return None
    cuda, pins, options = found
    return fix(f"Install PyTorch for CUDA {dotted(cuda)}.", *install(facts, pins, options=options))


def releases(facts: Facts, level: Version, major: int) -> list[Version]:
    """The CUDA releases that serve every GPU and that the driver runs, oldest first."""
    return [
        release
        for release in (version(row["cuda"]) for row in table("releases")["release"])
        if major in (0, release[0])
        and driver_runs(level, release)
        and all(code_runs(release_architectures(release), gpu.capability) for gpu in gpus(facts) if gpu.capability)
    ]


def from_extras(facts: Facts, framework: Framework, level: Version, major: int, other: bool) -> Fix | None:
    """The CUDA that the other frameworks use is preferred, since the wheels of two would overwrite each other."""
    majors = {release[0] for release in releases(facts, level, major)} - set(framework.cuda[:1] if other else ())
    rows = [
        row
        for row in table("frameworks")["build"]
        if row["name"] == framework.name
        and row["cuda"] in majors
        and facts.python.version >= version(row.get("python", ""))
        and not any(0 < gpu.capability < row.get("oldest", 0) for gpu in gpus(facts))
    ]
    if not rows:
        return None
    in_use = [one.cuda[0] for one in facts.python.frameworks if one.cuda]

    def keeps(since: str) -> bool:
        return version(framework.version) >= version(since) and "dev" not in framework.version

    row = max(rows, key=lambda row: (in_use.count(row["cuda"]), keeps(row.get("since", "")), row["cuda"]))
    pin = f"=={framework.version}" if keeps(row.get("since", "")) else f">={row.get('since')}"
    wanted = row["install"].replace("=={version}", pin)
    if framework.name == "jax":
        plugins = (name for name in facts.python.packages if name.startswith(("jax-cuda", "jax-rocm")))
        remove = [name for name in plugins if not name.startswith(f"jax-cuda{row['cuda']}-")]
    else:  # all of them, if any: taking one away takes the files that it shares with the rest
        remove = [package.name for package in providers(facts.python.packages, framework.name)]
        remove = [] if remove == [wanted.partition("[")[0]] else remove
    return fix(f"Install {TITLES[framework.name]} for CUDA {row['cuda']}.", *install(facts, [wanted], remove))


def from_conda(facts: Facts, framework: Framework, level: Version, major: int) -> Fix | None:
    fit = releases(facts, level, major)
    if not fit:
        return None
    low, high = dotted(fit[0]), dotted(max([release for release in fit if release <= level] or fit))
    specs = [table("frameworks")["conda"][framework.name], f"cuda-version>={low},<={high}"]
    specs += [companion.package.name for companion in framework.companions if framework.name == "torch"]
    programs = facts.system.programs
    program = next((programs[name] for name in ("mamba", "conda", "micromamba") if name in programs), "")
    step = Packages(
        "conda", (*specs,), program=program or "conda", options=("-c", "conda-forge"), environment=facts.python.prefix
    )
    summary = f"Install conda-forge's CUDA build of {TITLES[framework.name]}."
    return fix(summary, step if program else Tell(f"Where conda is on PATH, run: {step.show()}"))
