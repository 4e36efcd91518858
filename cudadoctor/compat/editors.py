"""Where CUDA's settings are in an editor's files, for the probe that judges them and the command that writes them."""

from __future__ import annotations

import re
from collections.abc import Sequence

TOOLKIT_PATH = re.compile(
    r"""
    (?: / | [a-z]:/ ) .*? (?<=/)                    # an absolute path, up to the start of a name
    (?:
        (?: cuda (?:[-_]?[\d.]+)? | cuda/v?[\d.]+ | nvidia/cu1\d | targets/\w+-linux )  # a toolkit's folder,
        (?: /(?:include|targets)(?:/.*)? | / | /\*\*? )?                                # and perhaps its headers
      | (?: nvcc | cuda-gdb ) (?:\.exe)?                                                # or one of its programs
    )
    """,
    re.IGNORECASE | re.VERBOSE,
)
LONGEST_PATH = 1000

PLATFORM_NAMES = {"macos": "Mac", "darwin": "Mac", "windows": "Win32", "win32": "Win32"}
BEGIN_MARK = "# cudadoctor: begin"
BEGIN = f"{BEGIN_MARK}. `cudadoctor editor clangd` rewrites this part."
END = "# cudadoctor: end"


def configuration_name(platform: str) -> str:
    return PLATFORM_NAMES.get(platform, "Linux")


def configuration_index(configurations: Sequence[object], platform: str) -> int:
    """Which one of c_cpp_properties.json serves this machine. Past the end when all are for other systems."""
    this_system = configuration_name(platform).lower()
    other_systems = tuple({"linux", "mac", "win32"} - {this_system})
    usable = {}
    for index, configuration in enumerate(configurations):
        if not isinstance(configuration, dict):
            continue
        name = str(configuration.get("name")).lower()
        if not name.startswith(other_systems):
            usable[index] = name

    for_cuda = [index for index, name in usable.items() if "cuda" in name]
    for_this_system = [index for index, name in usable.items() if name == this_system]
    best_first = [*for_cuda, *for_this_system, *usable]
    return best_first[0] if best_first else len(configurations)


def own_part(text: str) -> re.Match[str] | None:
    """The part of a .clangd file that cudadoctor wrote."""
    return re.search(rf"{BEGIN_MARK}(?:(?!{BEGIN_MARK}).)*?{END}", text, re.DOTALL)


def is_toolkit_path(text: str) -> bool:
    """An absolute path that by its shape leads to a toolkit, its headers or its programs."""
    if len(text) >= LONGEST_PATH or "${" in text:
        return False
    return bool(TOOLKIT_PATH.fullmatch(text.replace("\\", "/")))
