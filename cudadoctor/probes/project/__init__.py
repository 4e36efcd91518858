"""The project in the current folder, read as data. Where there is none, this costs a few dozen `stat` calls."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

from cudadoctor.errors import Unanswered
from cudadoctor.facts.project import Editor, Program, Project
from cudadoctor.facts.python import Python
from cudadoctor.facts.wants import Wants
from cudadoctor.host.machine import Host
from cudadoctor.probes.ownership import foreign
from cudadoctor.probes.project import cutlass
from cudadoctor.support.versions import Version, version

FILE_LIMIT = 1 << 18  # of a project's file, only this much is read
FOLDER_LIMIT = 1 << 16  # a folder whose own listing is larger than this is not listed
MOST_NAMES = 300
BUILD_FILES = ("CMakeLists.txt", "Makefile", "makefile", "GNUmakefile", "build.sh", "compile.sh")
EDITOR_FILES: dict[str, Editor] = {".vscode/c_cpp_properties.json": "vscode", ".clangd": "clangd"}


def probe(host: Host, wants: Wants, python: Callable[[], Python]) -> Project:
    needed = "cutlass" in wants.need

    def site_packages() -> Sequence[str]:
        try:
            return python().site_packages
        except Unanswered:
            if needed:
                raise
            return ()

    top = repository(host)
    folders = list(dict.fromkeys([host.cwd, top]))
    found = with_editors(host, with_builds(host, Project(host.cwd), folders), folders)
    submodule = cutlass.submodule(host, top) if host.exists(os.path.join(top, ".gitmodules")) else None
    pinned = os.path.join(top, submodule.path) if submodule else ""
    empty = bool(pinned) and host.exists(pinned) and not host.exists(os.path.join(pinned, cutlass.HEADER))
    copy = None if empty else cutlass.find(host, folders, pinned, site_packages)
    return found._replace(
        cutlass=copy,
        unfetched=submodule if empty else None,
        cmake=cmake_version(host) if needed or (copy and found.uses_cmake) else None,
        variables=tuple(
            program(host, name, host.env[name]) for name in ("CUDACXX", "CUDAHOSTCXX") if host.env.get(name)
        ),
    )


def repository(host: Host) -> str:
    """The top of the checkout that the current folder is in, or else that folder. A home folder is no project."""
    folder = host.cwd
    while folder not in (host.home, os.path.dirname(folder)):
        if host.exists(git := os.path.join(folder, ".git")):
            return host.cwd if foreign(host, git) else folder
        folder = os.path.dirname(folder)
    return host.cwd


def with_builds(host: Host, project: Project, folders: Sequence[str]) -> Project:
    paths = [os.path.join(folder, name) for folder in folders for name in BUILD_FILES]
    texts = {path: host.peek(path, FILE_LIMIT) for path in paths}
    texts = {path: text for path, text in texts.items() if "cuda" in text.lower() or "nvcc" in text.lower()}
    names = ("CMakeLists.txt", "CMakeCache.txt")
    configured = [folder for folder in folders if any(host.exists(os.path.join(folder, name)) for name in names)]
    if not texts and not configured:
        return project
    from cudadoctor.probes.project import builds

    caches = {cache.path: cache for folder in configured for cache in builds.caches(host, folder)}
    return project._replace(
        uses_cmake=bool(caches) or any(path.endswith("CMakeLists.txt") for path in texts),
        caches=tuple(caches.values()),
        build_files=tuple(builds.build_file(host, path, text) for path, text in texts.items()),
    )


def with_editors(host: Host, project: Project, folders: Sequence[str]) -> Project:
    present = [(folder, name) for folder in folders for name in EDITOR_FILES if host.exists(os.path.join(folder, name))]
    if not present:
        return project
    from cudadoctor.probes.project.editors import inspect

    return project._replace(editors=tuple(inspect(host, folder, name, EDITOR_FILES[name]) for folder, name in present))


def some_names(host: Host, folder: str) -> list[str]:
    status = host.stat(folder)
    return sorted(host.names(folder))[:MOST_NAMES] if status and status.st_size <= FOLDER_LIMIT else []


def program(host: Host, name: str, value: str) -> Program:
    """CMake takes a path or a name on PATH, with arguments after it."""
    for word in (value, *value.split()[:1]):
        path = os.path.join(host.cwd, word) if os.path.dirname(word) else host.which(word)
        if path and host.exists(path) and not host.exists(os.path.join(path, ".")):
            return Program(name, value, host.real(path))
    return Program(name, value)


def cmake_version(host: Host) -> Version | None:
    """Empty when it is not installed, and None when it does not say."""
    return version(host.ask("cmake", "--version")) or None if host.which("cmake") else ()
