"""A host compiler that a toolkit takes, installed alongside the default one and chosen for CUDA alone."""

from __future__ import annotations

import os
from collections.abc import Sequence

from cudadoctor.compat.compilers import compiles_with, version_limits
from cudadoctor.facts import Facts
from cudadoctor.facts.toolchain import Compiler, Toolkit
from cudadoctor.recipes.conda import conda_environment, without_client
from cudadoctor.recipes.systems import add_flags, install, manager
from cudadoctor.steps import Fix, Link, Packages, Run, SetVariable, Step, Tell, advice, fix
from cudadoctor.support.places import data_folder
from cudadoctor.support.versions import dotted, version

OLDEST_USEFUL_GCC = 7
STUDIOS = {2017: 1919, 2019: 1929, 2022: 1949}  # the last _MSC_VER of each


def supported(facts: Facts, toolkit: Toolkit) -> Fix:
    usable = [other for other in facts.toolchain.others if other.family and compiles_with(toolkit, other)]
    best = max(usable, key=lambda other: (other.family == "gcc", other.version), default=None)
    return {"macos": on_macos, "windows": on_windows}.get(facts.system.platform, on_linux)(facts, toolkit, best)


def on_macos(facts: Facts, toolkit: Toolkit, best: Compiler | None) -> Fix:
    """/usr/bin/clang is a stub that runs whichever tools xcode-select names."""
    chain = facts.toolchain
    if not best:
        tools = "Xcode 10.1" if toolkit.release >= (10, 1) else f"an Xcode that CUDA {dotted(toolkit.release)} takes"
        return advice(
            f"Install the command line tools of {tools} beside the present ones; `cudadoctor fix` then selects them."
        )
    if chain.chosen_by or (chain.compiler and not chain.compiler.kit):
        return fix(f"Have nvcc and CMake use {best}.", *select(facts, toolkit, best.path))
    back = ("xcode-select", "-s", chain.compiler.kit) if chain.compiler else ("xcode-select", "--reset")
    return fix(f"Select the tools in {best.kit}.", Run(("xcode-select", "-s", best.kit), root=True, undo=back))


def on_windows(facts: Facts, toolkit: Toolkit, best: Compiler | None) -> Fix:
    """nvcc sets MSVC up by itself, but only with a Visual Studio's newest toolset."""
    if not best:
        newest = version_limits(toolkit, "msvc")[1]
        year = next((year for year, last in STUDIOS.items() if newest <= last), 2026)
        return advice(
            f"Install the C++ build tools of Visual Studio {year}, or an older one, beside any that you have."
        )
    if any(other.kit == best.kit and other.version > best.version for other in facts.toolchain.others):
        script = os.path.join(best.kit, "VC", "Auxiliary", "Build", "vcvarsall.bat")
        return advice(f'Build from a prompt in which you have run: "{script}" x64 -vcvars_ver=14.{best.version[1]}')
    return fix(f"Have nvcc and CMake use {best}.", *select(facts, toolkit, best.path))


def on_linux(facts: Facts, toolkit: Toolkit, best: Compiler | None) -> Fix:
    chain, system = facts.toolchain, facts.system

    def works(major: int) -> bool:
        return compiles_with(toolkit, Compiler("", "gcc", (major,), libstdcxx=(major, 99)))

    current = chain.compiler
    if current and current.family == "gcc" and works(current.version[0]) and not chain.chosen_by and manager(system):
        package = f"g++-{current.version[0]}" + " g++" * (not chain.links)
        step = install(system, "g++", apt=package, dnf="gcc-c++", zypper="gcc-c++", pacman="gcc")
        return fix(f"Install the C++ part of gcc {current.version[0]}.", step)

    if best:
        return fix(f"Have nvcc and CMake use {best}, as -ccbin would.", *select(facts, toolkit, best.path))

    if not current and not chain.refusal and not chain.chosen_by and not chain.offered and manager(system):
        return fix("Install g++.", install(system, "g++", apt="g++", dnf="gcc-c++", zypper="gcc-c++", pacman="gcc"))

    newest = toolkit.limits.get("gcc", (0, 0))[1]
    majors = [major for major in range(newest, min(newest, OLDEST_USEFUL_GCC) - 1, -1) if works(major)]
    if not majors:
        return advice(f"Install a host compiler that {toolkit} supports, and pass it to nvcc with -ccbin.")
    packaged = [major for major in majors if major in chain.offered]
    name, platform = f"gcc-{majors[0]}", f"linux-{'64' if system.machine == 'x86_64' else system.machine}"
    # conda's compilers bring their own glibc headers, which must be no newer than the glibc that programs will run on
    glibc = "2.28" if system.glibc >= version("2.28") else "2.17"
    packages = f"gxx_impl_{platform}={majors[0]}", f"sysroot_{platform}={glibc}"
    path = os.path.join(data_folder(system.home, system.env), name, "bin", f"{system.machine}-conda-linux-gnu-g++")
    summary = f"Install gcc {majors[0]} from conda-forge, for CUDA alone."
    summary += f" A system g++-{(packaged or majors)[0]}, passed to nvcc with -ccbin, does as well."
    conda, apart = conda_environment(system, name, *packages), toolkit.include != "/usr/include"
    rootless: Sequence[Step] = ([conda] if conda else without_client(system, name, *packages)) * apart
    from_apt = manager(system) == "apt" and (packaged or not chain.offered)
    if rootless and not (from_apt and (packaged or not conda) and (system.root or "sudo" in system.programs)):
        return fix(summary, *rootless, *select(facts, toolkit, path))
    if from_apt:
        major = (packaged or majors)[0]
        steps = Packages("apt", (f"g++-{major}",)), *select(facts, toolkit, f"/usr/bin/g++-{major}")
        return fix(f"Install g++-{major} beside the default compiler.", *steps)
    other_way = ", or install micromamba so that cudadoctor can" * apart
    return advice(f"Install g++ {majors[0]} beside the default compiler{other_way}.")


def select(facts: Facts, toolkit: Toolkit, path: str) -> list[Step]:
    """The last -ccbin wins, NVCC_CCBIN counts only without one, and CMake reads neither."""
    system, chosen_by = facts.system, facts.toolchain.chosen_by
    for_cmake = SetVariable("CUDAHOSTCXX", path)
    if toolkit.release >= (12, 6) and chosen_by in ("", "NVCC_CCBIN"):
        return [SetVariable("NVCC_CCBIN", path), for_cmake]
    variable = "NVCC_PREPEND_FLAGS" if chosen_by in ("", "NVCC_CCBIN", "NVCC_PREPEND_FLAGS") else "NVCC_APPEND_FLAGS"
    if " " not in path:
        return [add_flags(variable, "-ccbin", path), for_cmake]
    # No quoting gets a space through these variables, so the compiler needs a name without one.
    alias = os.path.join(data_folder(system.home, system.env), "host", os.path.basename(path))
    if system.platform == "windows" and not facts.toolchain.compiler:
        return [SetVariable("PATH", os.path.dirname(path), "prepend")]
    if system.platform == "windows" or " " in alias:
        return [Tell(f'Pass -ccbin "{path}" to nvcc yourself; `cudadoctor flags` prints it.'), for_cmake]
    return [Link(alias, path), add_flags(variable, "-ccbin", alias), for_cmake]
