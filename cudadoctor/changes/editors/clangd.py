"""clangd: fragments at the end of .clangd, which apply after the user's own and leave them as they are."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence

from cudadoctor.changes.editors import header_folders, plan_writes, read_settings
from cudadoctor.compat.editors import BEGIN, END, own_part
from cudadoctor.facts.toolchain import Toolkit
from cudadoctor.host.machine import Host
from cudadoctor.recipes.flags import Build
from cudadoctor.steps import Fix
from cudadoctor.support.jsonc import BYTE_ORDER_MARK, newline_of, with_last_line_ended
from cudadoctor.support.places import data_folder

NVCC_ONLY_FLAGS = (  # as they stand in a compile_commands.json
    *("-arch", "-arch=*", "--gpu-architecture*", "-code=*", "--gpu-code*", "-gencode*", "--generate-code*", "-ccbin*"),
    *("--compiler-bindir*", "-Xcompiler*", "--compiler-options*", "-Xptxas*", "--ptxas-options*", "-Xfatbin*"),
    *("-Xcudafe*", "--expt-*", "--extended-lambda", "-forward-unknown-to-host-compiler", "--options-file*"),
    *("-rdc=*", "--relocatable-device-code*", "-G*", "--device-debug", "-lineinfo", "--generate-line-info"),
    *("--use_fast_math", "-use_fast_math", "-maxrregcount*", "--maxrregcount*", "--diag-suppress*", "--threads*"),
)
EMPTY_HEADER = "// clang's own CUDA header includes this file, which not every toolkit has.\n"
PRELUDE = """\
// Before clang 15, CUDA's macro of this name breaks libstdc++ 12.
#if __clang_major__ < 15
#undef __noinline__
#define __noinline__
#endif
"""
SHIM_HEADERS = {
    "curand_mtgp32_kernel.h": EMPTY_HEADER,
    "texture_fetch_functions.h": EMPTY_HEADER,
    "prelude.h": PRELUDE,
}
COMPILATION_DATABASES = ("compile_commands.json", "build/compile_commands.json", "compile_flags.txt")
SEPARATOR = "---"  # between YAML documents, each of which is a fragment to clangd


def plan(build: Build, host: Host) -> list[Fix]:
    path = os.path.join(host.cwd, ".clangd")
    shim_folder = os.path.join(data_folder(host.home, host.env), "clangd")
    shims = {os.path.join(shim_folder, name): text for name, text in SHIM_HEADERS.items()}
    text = with_own_part(read_settings(host, path), fragments(build, host, shim_folder))
    return [
        *plan_writes(host, "Write the small headers that let any clang read any toolkit.", shims),
        *plan_writes(host, f"Have clangd read .cu and .cuh files as CUDA, with {build.toolkit}.", {path: text}),
    ]


def fragments(build: Build, host: Host, shim_folder: str) -> list[str]:
    """The lines of one fragment for every file, and one for CUDA's."""
    includes = [f"-isystem{folder}" for folder in header_folders(build, host)]
    return [
        "CompileFlags:",
        *yaml_list("Add", includes),
        SEPARATOR,
        "If:",
        r"  PathMatch: .*\.cuh?",
        "CompileFlags:",
        *yaml_list("Remove", NVCC_ONLY_FLAGS),
        *yaml_list("Add", cuda_flags(build.toolkit, host, shim_folder)),
    ]


def cuda_flags(toolkit: Toolkit, host: Host, shim_folder: str) -> list[str]:
    flags = [
        "-xcuda",
        f"--cuda-path={cuda_path(toolkit)}",
        "--cuda-host-only",
        "-nocudalib",
        "-Wno-unknown-cuda-version",
        "-Xclang",
        "-fcuda-allow-variadic-functions",  # libcu++ has some, which clang refused before 17
        f"-idirafter{shim_folder}",
        f"-include{os.path.join(shim_folder, 'prelude.h')}",
    ]
    if toolkit.release >= (11,) and not project_chooses_standard(host):
        flags.append("-std=c++17")  # nvcc's default, but not old clang's
    return flags


def cuda_path(toolkit: Toolkit) -> str:
    """clang wants bin, include and nvvm side by side, as conda has them under targets/ and Debian in /usr/lib/cuda."""
    if toolkit.layout == "conda":
        return os.path.dirname(toolkit.include)
    if toolkit.home == "/usr":
        return "/usr/lib/cuda"
    return toolkit.root


def project_chooses_standard(host: Host) -> bool:
    """The project's build or the user's own settings name a C++ standard, which ours would override."""
    settings = host.peek(os.path.join(host.cwd, ".clangd"))
    if ours := own_part(settings):
        settings = settings.replace(ours[0], "")
    if "-std=" in settings:
        return True
    return any(host.exists(os.path.join(host.cwd, name)) for name in COMPILATION_DATABASES)


def yaml_list(key: str, items: Sequence[str]) -> list[str]:
    if not items:
        return [f"  {key}: []"]
    quoted = [json.dumps(item, ensure_ascii=False) for item in items]  # JSON's strings are YAML's too
    return [f"  {key}:", *(f"    - {item}" for item in quoted)]


def with_own_part(text: str, lines: list[str]) -> str:
    """The lines take the place of the part that was written before, or else go at the end."""
    newline = newline_of(text)
    part = newline.join([BEGIN, *lines, END])
    if old := own_part(text):
        return text[: old.start()] + part + text[old.end() :]
    if ends_inside_fragment(text):
        part = SEPARATOR + newline + part
    return with_last_line_ended(text) + part + newline


def ends_inside_fragment(text: str) -> bool:
    lines = [line.strip() for line in text.lstrip(BYTE_ORDER_MARK).split("\n")]
    settings = [line for line in lines if line and not line.startswith("#")]
    return bool(settings) and settings[-1] != SEPARATOR
