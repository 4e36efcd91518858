"""What a build needs to be told on this machine, and how to tell it to nvcc, CMake, nvcc4jupyter and PyTorch."""

from __future__ import annotations

import os
from typing import NamedTuple

from cudadoctor.compat.compilers import compiles_with
from cudadoctor.compat.targets import Target, targets_for_gpus, to_cmake, to_nvcc, to_torch
from cudadoctor.compat.toolkits import best_toolkit, is_compatible
from cudadoctor.facts import Facts
from cudadoctor.facts.project import Cutlass, Project
from cudadoctor.facts.toolchain import Compiler, Toolkit
from cudadoctor.support.versions import Version

NAME_NVCC = ("cmake", "torch")  # the tools that are told which nvcc to run


class Build(NamedTuple):
    toolkit: Toolkit
    nvcc: str
    targets: tuple[Target, ...] = ()
    compiler: Compiler | None = None  # that nvcc will run
    ccbin: str = ""  # its path, where nvcc must be told
    system_headers: bool = False  # the toolkit's headers clash with glibc's unless they come by -isystem
    rpath: bool = False  # the loader does not know the toolkit's libraries
    cutlass: Cutlass | None = None
    debug: bool = False
    others: tuple[str, ...] = ()  # the roots of the toolkits that it must not reach into

    @property
    def includes(self) -> tuple[str, ...]:
        return self.cutlass.includes if self.cutlass else ()

    @property
    def cxx17(self) -> bool:
        return bool(self.cutlass) and self.toolkit.release >= (11,)


def toolkit_for(facts: Facts, tool: str = "nvcc") -> Toolkit | None:
    """The one on PATH, unless the tool can be given another, and another fits better."""
    active, best = facts.toolchain.active, best_toolkit(facts)
    return (
        best
        if not active
        or (tool in NAME_NVCC and best and not is_compatible(facts, active) and is_compatible(facts, best))
        else active
    )


def replacement(facts: Facts, toolkit: Toolkit) -> Compiler | None:
    """An installed compiler that the toolkit takes, when the one that nvcc would run is not such."""
    chain = facts.toolchain
    if chain.chosen_by == "NVCC_APPEND_FLAGS":  # it overrides any command line
        return None
    if chain.compiler and chain.links and compiles_with(toolkit, chain.compiler):
        return None
    usable = [other for other in chain.others if other.family and compiles_with(toolkit, other)]
    return max(usable, key=lambda other: (other.family != "clang", other.version), default=None)


def build_with(facts: Facts, toolkit: Toolkit, cutlass: bool = False, debug: bool = False) -> Build:
    chain, chosen = facts.toolchain, replacement(facts, toolkit)
    compiler = chosen or chain.compiler
    exposed = (
        compiler and not toolkit.system_headers and os.path.normpath(toolkit.include) not in compiler.system_folders
    )
    unknown_to_loader = bool(toolkit.runtime) and toolkit.runtime not in facts.loader.libraries
    return Build(
        toolkit=toolkit,
        nvcc=chain.command if toolkit == chain.active and not chain.detached else toolkit.nvcc,
        targets=targets_for_gpus(facts, toolkit, specific=cutlass),
        compiler=compiler,
        ccbin=chosen.path if chosen else "",
        system_headers=bool(compiler and exposed and set(toolkit.plain_math) & set(compiler.glibc_math)),
        rpath=unknown_to_loader and facts.system.platform != "windows",
        cutlass=facts.project.cutlass if cutlass else None,
        debug=debug,
        others=tuple(other.root for other in chain.toolkits if other.release != toolkit.release),
    )


def compiling(build: Build) -> list[str]:
    """The flags that no build system has a setting of its own for. Each is one word."""
    flags = [f"-isystem={build.toolkit.include}"] * build.system_headers
    flags += [f"-I{folder}" for folder in build.includes]
    flags += ["--expt-relaxed-constexpr"] * bool(build.cutlass)
    return flags + [f"-L{build.toolkit.lib}"] * build.toolkit.unlinkable + ["-g", "-G"] * build.debug


def for_nvcc(build: Build) -> list[str]:
    flags = to_nvcc(build.targets) + [f"-ccbin={build.ccbin}"] * bool(build.ccbin) + ["-std=c++17"] * build.cxx17
    return flags + compiling(build) + [f"-Xlinker=-rpath,{nested(build.toolkit.lib)}"] * build.rpath


def for_cmake(build: Build, cmake: Version | None) -> list[str]:
    """CMake before 3.18 has no setting for targets, and none for C++17 in CUDA."""
    old = bool(cmake and cmake < (3, 18))
    flags = (to_nvcc(build.targets) + ["-std=c++17"] * build.cxx17) * old + compiling(build._replace(debug=False))
    settings = {
        "CMAKE_CUDA_COMPILER": build.nvcc,
        "CMAKE_CUDA_HOST_COMPILER": build.ccbin,
        "CMAKE_CUDA_ARCHITECTURES": "" if old else to_cmake(build.targets),
        "CUTLASS_NVCC_ARCHS": to_cmake(build.targets) if build.cutlass else "",
        "CMAKE_CUDA_STANDARD": "17" if build.cxx17 and not old else "",
        "CMAKE_BUILD_TYPE": "Debug" * build.debug,
        "CMAKE_CUDA_FLAGS": " ".join(map(nested, flags + ["-G"] * build.debug)),
    }
    return [f"-D{name}={value}" for name, value in settings.items() if value]


def for_torch(build: Build, appended: str) -> list[str]:
    """Variables for torch.utils.cpp_extension, which chooses the C++ standard itself and links without nvcc."""
    flags = [f"-ccbin={build.ccbin}"] * bool(build.ccbin) + compiling(build)
    variables = {
        "CUDA_HOME": build.toolkit.home,
        "TORCH_CUDA_ARCH_LIST": to_torch(build.targets),
        "CXX": build.ccbin,
        "NVCC_APPEND_FLAGS": " ".join([appended, *map(nested, flags)]).strip() if flags else "",
    }
    return [f"{name}={value}" for name, value in variables.items() if value]


def for_nvcc4jupyter(build: Build) -> str:
    """A cell's first line. Older releases of the magic take a lone `-arch=...` for an option of their own."""
    flags = " ".join(flag.replace("-arch=sm_", "--gpu-architecture sm_") for flag in for_nvcc(build))
    return f'%%cuda -c "{flags}"' if flags else "%%cuda"


def nested(word: str) -> str:
    """A word within a value that nvcc or a build's shell will split again."""
    return word if all(letter.isalnum() or letter in "-_=+/.,:@" for letter in word) else f'"{word}"'


def as_built(facts: Facts, build: Build, tool: str) -> Facts:
    """The machine as a build with these flags meets it. Whatever is still wrong there, flags cannot mend."""
    chain, project = facts.toolchain, facts.project
    toolkit = build.toolkit._replace(
        system_headers=build.toolkit.system_headers or build.system_headers, unlinkable=False
    )
    if tool in NAME_NVCC:
        chain = chain._replace(active=toolkit, command=build.nvcc, detached=False, homes={})
    if build.ccbin:
        chain = chain._replace(compiler=build.compiler, links=True, refusal="")
    chain = chain._replace(
        active=chain.active and toolkit,
        toolkits=tuple(toolkit if other == build.toolkit else other for other in chain.toolkits),
        flags=(*chain.flags, *to_nvcc(build.targets)),
    )
    project = project._replace(  # -D replaces CUDACXX and a cache's targets
        variables=tuple(named for named in project.variables if named.name != "CUDACXX"),
        caches=tuple(cache._replace(architectures=None) for cache in project.caches),
    )
    if tool != "cmake":
        project = Project(project.folder, project.cutlass, project.unfetched)
    replaced = ("CUDAARCHS", "TORCH_CUDA_ARCH_LIST", "NVCC_PREPEND_FLAGS")
    env = {name: value for name, value in facts.system.env.items() if name not in replaced}
    return facts._replace(toolchain=chain, system=facts.system._replace(env=env), project=project)
