"""The toolkit that a project's editor settings point at."""

from __future__ import annotations

import os
import re

from cudadoctor.compat.editors import configuration_index, is_toolkit_path, own_part
from cudadoctor.facts.project import Editor, EditorFile
from cudadoctor.host.machine import Host
from cudadoctor.probes.project import FILE_LIMIT, some_names

DELEGATING = ("compileCommands", "configurationProvider")  # the build tells the editor its include paths


def inspect(host: Host, folder: str, name: str, editor: Editor) -> EditorFile:
    """Settings that several machines share list several places, so a kind of path is dead only when all of it is."""
    path = os.path.join(folder, name)
    text = host.peek(path, FILE_LIMIT)
    kinds, complete = vscode_paths(text, host.platform) if editor == "vscode" else clangd_paths(text)
    dead: list[str] = []
    live: list[str] = []
    for kind in kinds:
        named = [entry.rstrip("*") for entry in kind if os.path.isabs(entry) and is_toolkit_path(entry)][:32]
        found = [host.real(entry) for entry in named if host.exists(entry)]
        live += found
        dead += [] if found else named
    sources = (name for place in (folder, os.path.join(folder, "src")) for name in some_names(host, place))
    silent = complete and not dead and not live and any(name.endswith((".cu", ".cuh")) for name in sources)
    return EditorFile(path, editor, tuple(dict.fromkeys(dead)), tuple(dict.fromkeys(live)), silent)


def vscode_paths(text: str, platform: str) -> tuple[list[list[str]], bool]:
    """The paths by kind, and whether they are all that the editor has to go on."""
    from cudadoctor.support.jsonc import Document, Malformed

    try:
        settings = Document(text)
        chosen = ("configurations", configuration_index(settings.items("configurations"), platform))
        includes = [str(entry) for entry in settings.items(*chosen, "includePath")]
    except Malformed:  # the editor itself says so
        return [], False
    compiler = str(settings.get(*chosen, "compilerPath") or "")
    delegates = any(settings.get(*chosen, key) for key in DELEGATING)
    vague = re.search(r"cu(?:da|1\d)|nvcc|\$\{(?!workspace)", " ".join([compiler, *includes]), re.I)
    return [includes, [compiler]], bool(compiler) and not delegates and not vague


def clangd_paths(text: str) -> tuple[list[list[str]], bool]:
    """clang looks for a toolkit by itself, so a file that names none is not at fault."""
    part = own_part(text)
    flags = re.sub(r"(?m)(?:^|\s)#.*", "", part[0] if part else text)
    options = ("--cuda-path=", "(?:-I|-isystem=?) ?")
    return [[p.strip() for p in re.findall(rf"""{option}([^"',\]\r\n]+)""", flags)] for option in options], False
