"""clangd: fragments at the end of .clangd, which apply after the user's own and leave them as they are."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence

from cudadoctor.changes.editors import changed, existing, header_folders
from cudadoctor.compat.editors import BEGIN, END, own_part
from cudadoctor.host.machine import Host
from cudadoctor.recipes.flags import Build
from cudadoctor.steps import Fix
from cudadoctor.support.places import data_folder

NVCC_ONLY = (  # as they stand in a compile_commands.json
    *("-arch", "-arch=*", "--gpu-architecture*", "-code=*", "--gpu-code*", "-gencode*", "--generate-code*", "-ccbin*"),
    *("--compiler-bindir*", "-Xcompiler*", "--compiler-options*", "-Xptxas*", "--ptxas-options*", "-Xfatbin*"),
    *("-Xcudafe*", "--expt-*", "--extended-lambda", "-forward-unknown-to-host-compiler", "--options-file*"),
    *("-rdc=*", "--relocatable-device-code*", "-G*", "--device-debug", "-lineinfo", "--generate-line-info"),
    *("--use_fast_math", "-use_fast_math", "-maxrregcount*", "--maxrregcount*", "--diag-suppress*", "--threads*"),
)
ABSENT = "// clang's own CUDA header includes this file, which not every toolkit has.\n"
SUPPORT = {
    "curand_mtgp32_kernel.h": ABSENT,
    "texture_fetch_functions.h": ABSENT,
    "prelude.h": "// Before clang 15, CUDA's macro of this name breaks libstdc++ 12.\n"
    "#if __clang_major__ < 15\n#undef __noinline__\n#define __noinline__\n#endif\n",
}


def plan(build: Build, host: Host) -> list[Fix]:
    path, support = os.path.join(host.cwd, ".clangd"), os.path.join(data_folder(host.home, host.env), "clangd")
    headers = {os.path.join(support, name): text for name, text in SUPPORT.items()}
    text = with_part(existing(host, path), fragments(build, host, support))
    return [
        *changed(host, "Write the small headers that let any clang read any toolkit.", headers),
        *changed(host, f"Have clangd read .cu and .cuh files as CUDA, with {build.toolkit}.", {path: text}),
    ]


def fragments(build: Build, host: Host, support: str) -> list[str]:
    toolkit = build.toolkit
    # clang wants bin, include and nvvm side by side, as conda has them under targets/ and Debian in /usr/lib/cuda
    root = "/usr/lib/cuda" if toolkit.home == "/usr" else toolkit.root
    root = os.path.dirname(toolkit.include) if toolkit.layout == "conda" else root
    includes = [f"-isystem{folder}" for folder in header_folders(build, host)]
    cuda = [
        *("-xcuda", f"--cuda-path={root}", "--cuda-host-only", "-nocudalib", "-Wno-unknown-cuda-version"),
        *("-Xclang", "-fcuda-allow-variadic-functions"),  # libcu++ has some, which clang refused before 17
        *(f"-idirafter{support}", f"-include{os.path.join(support, 'prelude.h')}"),
        *["-std=c++17"]
        * (toolkit.release >= (11,) and not standard_chosen(host)),  # nvcc's default, but not old clang's
    ]
    return [
        *("CompileFlags:", *listing("Add", includes), "---"),
        *("If:", r"  PathMatch: .*\.cuh?", "CompileFlags:", *listing("Remove", NVCC_ONLY), *listing("Add", cuda)),
    ]


def standard_chosen(host: Host) -> bool:
    """The project's build or the user's own settings name a C++ standard, which ours would override."""
    text = host.peek(os.path.join(host.cwd, ".clangd"))
    theirs = text.replace(part[0], "") if (part := own_part(text)) else text
    databases = ("compile_commands.json", "build/compile_commands.json", "compile_flags.txt")
    return "-std=" in theirs or any(host.exists(os.path.join(host.cwd, name)) for name in databases)


def listing(key: str, items: Sequence[str]) -> list[str]:
    """JSON's strings are YAML's too."""
    return [f"  {key}:" + " []" * (not items), *(f"    - {json.dumps(item, ensure_ascii=False)}" for item in items)]


def with_part(text: str, lines: list[str]) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    part = newline.join([BEGIN, *lines, END])
    if old := own_part(text):
        return text[: old.start()] + part + text[old.end() :]
    settings = [row for line in text.lstrip("\ufeff").split("\n") if (row := line.strip()) and row[0] != "#"]
    separator = f"---{newline}" * bool(settings and settings[-1] != "---")
    return text + newline * bool(text.strip("\ufeff") and not text.endswith("\n")) + separator + part + newline
