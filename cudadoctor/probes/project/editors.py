"""The toolkit that a project's editor settings point at."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from cudadoctor.compat.editors import configuration_index, is_toolkit_path, own_part
from cudadoctor.facts.project import Editor, EditorFile
from cudadoctor.host.machine import Host
from cudadoctor.probes.project.files import FILE_LIMIT, some_names

DELEGATING = ("compileCommands", "configurationProvider")  # the build tells the editor its include paths


class Paths(NamedTuple):
    by_kind: list[list[str]]  # the include folders, say, and then the compiler
    complete: bool = False  # they are all that the editor has to go on


def inspect(host: Host, folder: str, name: str, editor: Editor) -> EditorFile:
    """Settings that several machines share list several places, so a kind of path is dead only when all of it is."""
    path = os.path.join(folder, name)
    text = host.peek(path, FILE_LIMIT)
    paths = vscode_paths(text, host.platform) if editor == "vscode" else clangd_paths(text)
    dead: list[str] = []
    live: list[str] = []
    for kind in paths.by_kind:
        named = [entry.rstrip("*") for entry in kind if os.path.isabs(entry) and is_toolkit_path(entry)][:32]
        if found := [host.real(entry) for entry in named if host.exists(entry)]:
            live += found
        else:
            dead += named
    silent = paths.complete and not dead and not live and has_cuda_sources(host, folder)
    return EditorFile(path, editor, tuple(dict.fromkeys(dead)), tuple(dict.fromkeys(live)), silent)


def has_cuda_sources(host: Host, folder: str) -> bool:
    names = [*some_names(host, folder), *some_names(host, os.path.join(folder, "src"))]
    return any(name.endswith((".cu", ".cuh")) for name in names)


def vscode_paths(text: str, platform: str) -> Paths:
    from cudadoctor.support.jsonc import Document, Malformed

    try:
        settings = Document(text)
        chosen = ("configurations", configuration_index(settings.items("configurations"), platform))
        includes = [str(entry) for entry in settings.items(*chosen, "includePath")]
    except Malformed:  # the editor itself says so
        return Paths([])
    compiler = str(settings.get(*chosen, "compilerPath") or "")
    delegates = any(settings.get(*chosen, key) for key in DELEGATING)
    vague = re.search(r"cu(?:da|1\d)|nvcc|\$\{(?!workspace)", " ".join([compiler, *includes]), re.I)
    return Paths([includes, [compiler]], complete=bool(compiler) and not delegates and not vague)


def clangd_paths(text: str) -> Paths:
    """clang looks for a toolkit by itself, so a file that names none is not at fault."""
    part = own_part(text)
    flags = re.sub(r"(?m)(?:^|\s)#.*", "", part[0] if part else text)
    return Paths([values_of("--cuda-path=", flags), values_of("(?:-I|-isystem=?) ?", flags)])


def values_of(option: str, flags: str) -> list[str]:
    return [value.strip() for value in re.findall(rf"""{option}([^"',\]\r\n]+)""", flags)]
