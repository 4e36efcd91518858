"""VS Code: IntelliSense for .cu files, the two extensions, a debug build task, and a cuda-gdb launch entry."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence

from cudadoctor.changes.editors import changed, existing, header_folders
from cudadoctor.compat.editors import configuration_index, configuration_name, is_toolkit_path
from cudadoctor.errors import BadInput
from cudadoctor.host.machine import Host
from cudadoctor.recipes.flags import Build, for_nvcc
from cudadoctor.steps import Fix, advice
from cudadoctor.support.jsonc import Document, Key, Malformed

EXTENSIONS = ("ms-vscode.cpptools", "nvidia.nsight-vscode-edition")
FORCED = ("cuda_runtime.h", "device_launch_parameters.h")  # nvcc includes them unasked; the second has blockDim
TASK = "CUDA: build this file for debugging"
LAUNCH = "CUDA: debug this file"
PROGRAM = "${fileDirname}/${fileBasenameNoExtension}"


def plan(build: Build, host: Host) -> list[Fix]:
    settings = Settings(build, host)
    jobs = {
        "c_cpp_properties.json": (f"Give IntelliSense the headers of {build.toolkit}.", settings.intellisense),
        "settings.json": ("Treat .cu and .cuh files as CUDA.", settings.languages),
        "extensions.json": ("Recommend the C/C++ and Nsight extensions.", settings.extensions),
        "tasks.json": (f"Add the task '{TASK}', which runs nvcc -g -G.", settings.task),
    }
    if settings.debugger:
        jobs["launch.json"] = (f"Add the launch entry '{LAUNCH}', for cuda-gdb.", settings.launch)
    fixes = [each for name, (summary, job) in jobs.items() for each in edited(host, name, summary, job)]
    if fixes:
        commands = " ".join(f"--install-extension {name}" for name in EXTENSIONS)
        fixes.append(advice(f"Accept the extensions when VS Code offers them, or run: code {commands}"))
    if fixes and settings.debugger and not host.exists(settings.debugger):
        fixes.append(advice(f"Debugging needs cuda-gdb, which {build.toolkit} lacks: install that part of it."))
    return fixes


def edited(host: Host, name: str, summary: str, job: Callable[[Document], None]) -> Iterator[Fix]:
    path = os.path.join(host.cwd, ".vscode", name)
    try:
        document = Document(existing(host, path))
        job(document)
    except Malformed as problem:
        raise BadInput(f"nothing was changed, because {path} cannot be understood: {problem}") from None
    return changed(host, summary, {path: document.text})


def merge(document: Document, path: Sequence[Key], wanted: Sequence[str], stale: Callable[[str], bool]) -> None:
    """Have a list hold what is wanted and nothing stale. The rest of it is the user's, and stays."""
    items = document.items(*path)
    absent = [item for item in wanted if item not in items]
    outdated = [i for i, item in enumerate(items) if isinstance(item, str) and item not in wanted and stale(item)]
    for index, item in zip(outdated, absent):
        document.put([*path, index], item)
    for index in reversed(outdated[len(absent) :]):
        document.remove(*path, index)
    for item in absent[len(outdated) :]:
        document.put([*path, len(document.items(*path))], item)


def entry(document: Document, key: str, name: str, value: str) -> tuple[Key, ...]:
    """The path of a list's entry, found by its name or added."""
    items = document.items(key)
    index = next((i for i, item in enumerate(items) if isinstance(item, dict) and item.get(name) == value), len(items))
    document.default((key, index, name), value)
    return key, index


class Settings:
    def __init__(self, build: Build, host: Host) -> None:
        self.build, self.host = build, host
        beside = os.path.join(build.toolkit.home, "bin", "cuda-gdb")
        found = beside if host.exists(beside) else host.which("cuda-gdb") or beside
        self.debugger = found if host.platform == "linux" else ""  # the extension debugs nowhere else

    def stale(self, path: str) -> bool:
        """It leads into a toolkit that is gone or is not this one, or to a CUTLASS that is gone."""
        place = self.host.real(path.rstrip("*"))
        if not os.path.isabs(path) or "${" in path:
            return False
        if not self.host.exists(place):
            return is_toolkit_path(path) or "cutlass" in path
        return any(f"{place}{os.sep}".startswith(f"{root}{os.sep}") for root in self.build.others)

    def missing(self, wanted: Sequence[str], listed: Sequence[object]) -> list[str]:
        """The wanted paths, less those that the list reaches already by another name."""
        reached = {self.host.real(str(path).rstrip("*")) for path in listed if path not in wanted}
        return [path for path in wanted if self.host.real(path) not in reached]

    def renew(self, document: Document, path: Sequence[Key], value: str) -> None:
        current = document.get(*path)
        if not current or self.stale(str(current)):
            document.put(path, value)

    def intellisense(self, document: Document) -> None:
        build, platform = self.build, self.host.platform
        at = ("configurations", configuration_index(document.items("configurations"), platform))
        document.default((*at, "name"), configuration_name(platform))
        document.default((*at, "includePath"), ["${workspaceFolder}/**"])
        folders = header_folders(build, self.host)
        wanted = self.missing(folders, document.items(*at, "includePath"))
        shared = wanted != folders  # the list works here, so what else it holds may be for other machines
        merge(document, (*at, "includePath"), wanted, lambda path: not shared and self.stale(path))
        forced = [os.path.join(build.toolkit.include, name) for name in FORCED]
        merge(document, (*at, "forcedInclude"), forced, self.stale)
        self.renew(document, (*at, "compilerPath"), build.nvcc)
        document.default((*at, "cppStandard"), "c++17" if build.toolkit.release >= (11,) else "c++14")
        document.default(("version",), 4)

    def languages(self, document: Document) -> None:
        for pattern in ("*.cu", "*.cuh"):
            document.default(("files.associations", pattern), "cuda-cpp")

    def extensions(self, document: Document) -> None:
        listed = str([document.items("recommendations"), document.items("unwantedRecommendations")]).lower()
        merge(
            document, ("recommendations",), [name for name in EXTENSIONS if f"'{name}'" not in listed], lambda _: False
        )

    def task(self, document: Document) -> None:
        def stale(flag: str) -> bool:
            path = re.sub(r"^(?:-I|-L|-isystem=|-Xlinker=-rpath,)", "", flag)
            targeting = flag.startswith(("-arch=", "-gencode=")) and bool(self.build.targets)
            return targeting or flag.startswith("-ccbin=") or self.stale(re.sub(r"/lib(64)?$", "/include", path))

        flags = for_nvcc(self.build._replace(debug=True))
        document.default(("version",), "2.0.0")
        at = entry(document, "tasks", "label", TASK)
        document.default((*at, "type"), "process")  # no shell, so that any path stays one word
        self.renew(document, (*at, "command"), self.build.nvcc)
        document.default((*at, "args"), [*flags, "${file}", "-o", PROGRAM])
        own_standard = any(str(flag).startswith("-std=") for flag in document.items(*at, "args"))
        merge(
            document, (*at, "args"), [flag for flag in flags if not (own_standard and flag.startswith("-std="))], stale
        )
        document.default((*at, "group"), "build")
        document.default((*at, "problemMatcher"), ["$nvcc"])

    def launch(self, document: Document) -> None:
        document.default(("version",), "0.2.0")
        at = entry(document, "configurations", "name", LAUNCH)
        for key, value in {"type": "cuda-gdb", "request": "launch", "program": PROGRAM, "preLaunchTask": TASK}.items():
            document.default((*at, key), value)
        self.renew(document, (*at, "debuggerPath"), self.debugger)
