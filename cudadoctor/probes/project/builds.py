"""What a project's build files and CMake caches say of CUDA. They are read, and never run."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from cudadoctor.compat.targets import NVCC_TARGET, from_setting
from cudadoctor.facts.project import BuildFile, Cache
from cudadoctor.facts.system import Line
from cudadoctor.host.machine import Host
from cudadoctor.probes.project import FILE_LIMIT, program, some_names

MOST_CACHES = 16
OPENS = r"(?i)(?:if|ifn?eq|ifn?def|case|for|foreach|while|function|macro|define)\b|\w+ ?\(\) ?\{"
CLOSES = r"(?i)end(?:if|foreach|while|function|macro|ef)\b|\}|(?:.*; ?)?(?:fi|esac|done)\b"
TOOLKIT_SETTING = (
    r"(CMAKE_CUDA_COMPILER|CUDACXX|NVCC|CUDA_(?:HOME|PATH|ROOT|DIR|TOOLKIT_ROOT_DIR)|CUDAToolkit_ROOT)"
    r"""(?::[A-Z]+=| ?:?= ?| )["']?(/[\w./+-]+)(?=["') ]|$)"""
)
TARGET_LIST = (
    r"(?i)set ?\( ?(CMAKE_CUDA_ARCHITECTURES) ([^()]*?)(?: CACHE\b|\))"
    r"""|(CMAKE_CUDA_ARCHITECTURES|CUDAARCHS|TORCH_CUDA_ARCH_LIST|CUTLASS_NVCC_ARCHS)=("[^"]*"|'[^']*'|\S*)"""
)
CHOOSES = r"(?i)CUDA_?ARCH|NVCC_ARCHS|-gencode|--generate-code|--gpu-arch|-arch[= ](?!x86|arm)"


def caches(host: Host, folder: str) -> Iterator[Cache]:
    """In the folder itself, in its children, and in the folders that CMake presets use."""
    parents = (folder, os.path.join(folder, "build"), os.path.join(folder, "out", "build"))
    builds = [
        folder,
        parents[1],
        *(os.path.join(parent, name) for parent in parents for name in some_names(host, parent)),
    ]
    paths = [path for build in dict.fromkeys(builds) if host.exists(path := os.path.join(build, "CMakeCache.txt"))]
    for path in paths[:MOST_CACHES]:
        if found := cache(host, path):
            yield found


def cache(host: Host, path: str) -> Cache | None:
    text = "\n" + host.peek(path, 4 * FILE_LIMIT)

    def entry(name: str) -> Line | None:
        found = re.search(rf"\n{name}:\w+=([^\r\n]+)", text)
        return Line(path, text.count("\n", 0, found.end()), found[0].strip()) if found else None

    compiler, host_compiler = (
        program(host, *line.text.split("=", 1)) if (line := entry(name)) else None
        for name in ("CMAKE_CUDA_COMPILER", "CMAKE_CUDA_HOST_COMPILER")
    )
    architectures = entry("CUTLASS_NVCC_ARCHS") or entry("CMAKE_CUDA_ARCHITECTURES")
    return Cache(path, compiler, host_compiler, architectures) if compiler else None


def statements(text: str) -> Iterator[tuple[int, str, bool]]:
    """Each line without its comment, and whether it always takes effect."""
    depth = 0
    for number, whole in enumerate(text.split("\n"), 1):
        line = " ".join(whole[:2000].partition("#")[0].split())  # single spaces keep the patterns quick
        if not line:
            continue
        depth += bool(re.match(OPENS, line))
        yield number, line, not depth and "&&" not in line and "||" not in line
        depth -= bool(depth and re.match(CLOSES, line))


def target_settings(line: str) -> list[str]:
    flags = [flag.rstrip("\"')\\") for flag in re.findall(NVCC_TARGET, line)]
    lists = []
    for in_cmake, words, variable, value in re.findall(TARGET_LIST, line):
        items = ";".join(words.replace('"', "").split()) if in_cmake else value.strip("\"'")
        lists.append(f"{(in_cmake or variable).upper()}={items}")
    return flags + lists


def build_file(host: Host, path: str, text: str) -> BuildFile:
    """A file that chooses as it runs may well choose rightly, so only what it always does is kept."""
    toolkits: list[Line] = []
    targets: list[Line] = []
    chooses, decides, reconsidered = False, False, set()
    for number, line, always in statements(text):
        for name, value in re.findall(TOOLKIT_SETTING, line):
            toolkits.append(Line(path, number, f"{name}={value}"))
            if not always or host.exists(value):
                reconsidered.add(name)
        if re.search(CHOOSES, line):
            settings = target_settings(line)
            fixed = always and settings and not any("$" in text or from_setting(text).open for text in settings)
            chooses, decides = True, decides or not fixed
            targets += [Line(path, number, text) for text in settings]
    dead = [line for line in toolkits if line.text.partition("=")[0] not in reconsidered]
    return BuildFile(path, tuple(dead[:8]), () if decides else tuple(targets[:64]), chooses)
