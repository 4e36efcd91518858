"""Programs from conda-forge, in a folder of the user's own."""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder
from shlex import quote

from cudadoctor.facts.system import System
from cudadoctor.steps import Packages, Step, WriteFile
from cudadoctor.support.places import data_folder

CHANNEL = ("--override-channels", "-c", "conda-forge")
RATTLER = "py-rattler>=0.15,<0.31"  # the conda project's own solver and installer, as a wheel
CLIENT = """\
import asyncio, os, sys
sys.path.insert(0, os.path.dirname(sys.argv[1]))
from rattler import VirtualPackage, install, solve
async def create(prefix, channel, specs):
    await install(await solve([channel], specs, virtual_packages=VirtualPackage.detect()), prefix, show_progress=False)
_, prefix, channel, *specs = (word for word in sys.argv[2:] if not word.startswith("-"))
asyncio.run(create(prefix, channel, specs))
"""


def has_pip() -> bool:
    return PathFinder.find_spec("pip") is not None


def wheels_in(system: System, name: str, requirement: str) -> Packages:
    """In a folder of their own, with the pip or uv at hand."""
    prefix, options = os.path.join(data_folder(system.home, system.env), name), ("--only-binary", ":all:", "--upgrade")
    return Packages(
        "pip" if has_pip() else "uv", (requirement,), program=sys.executable, prefix=prefix, options=options
    )


def conda_environment(system: System, name: str, *packages: str) -> Packages | None:
    """Nothing when the machine has no conda client."""
    program = next((system.programs[name] for name in ("micromamba", "mamba", "conda") if name in system.programs), "")
    prefix = os.path.join(data_folder(system.home, system.env), name)
    return Packages("conda", packages, program=program, prefix=prefix, options=CHANNEL) if program else None


def without_client(system: System, name: str, *packages: str) -> list[Step]:
    """The same environment, made by a stand-in for `conda create`. Nothing when there is no pip or uv to fetch it."""
    wheel = wheels_in(system, f"{name}-installer", RATTLER)
    program = os.path.join(wheel.prefix, "conda")
    script = f'#!/bin/sh\nexec {quote(sys.executable)} -I -c {quote(CLIENT)} "$0" "$@"\n'
    create = conda_environment(system._replace(programs={"conda": program}), name, *packages)
    usable = (has_pip() or "uv" in system.programs) and system.glibc and system.machine in ("x86_64", "aarch64")
    return [wheel, WriteFile(program, script, mode=0o755), create] if usable and create else []
