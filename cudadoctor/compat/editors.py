"""Where CUDA's settings are in an editor's files, for the probe that judges them and the command that writes them."""

from __future__ import annotations

import re
from collections.abc import Sequence

TOOLKIT_PATH = re.compile(
    r"(?:/|[a-z]:/).*?(?:"
    r"(?:(?<=/)(?:cuda(?:[-_]?[\d.]+)?|cuda/v?[\d.]+|nvidia/cu1\d)|(?<=/)targets/\w+-linux)"
    r"(?:/(?:include|targets)(?:/.*)?|/|/\*\*?)?|(?<=/)(?:nvcc|cuda-gdb)(?:\.exe)?)",
    re.I,
)

PLATFORM_NAMES = {"macos": "Mac", "darwin": "Mac", "windows": "Win32", "win32": "Win32"}
BEGIN = "# cudadoctor: begin. `cudadoctor editor clangd` rewrites this part."
END = "# cudadoctor: end"


def configuration_name(platform: str) -> str:
    return PLATFORM_NAMES.get(platform, "Linux")


def configuration_index(configurations: Sequence[object], platform: str) -> int:
    """Which one of c_cpp_properties.json serves this machine. Past the end when all are for other systems."""
    own = configuration_name(platform).lower()
    others = {"linux", "mac", "win32"} - {own}
    names = {i: str(entry.get("name")).lower() for i, entry in enumerate(configurations) if isinstance(entry, dict)}
    usable = [index for index, name in names.items() if not any(name.startswith(other) for other in others)]
    return min(usable, key=lambda i: ("cuda" not in names[i], names[i] != own), default=len(configurations))


def own_part(text: str) -> re.Match[str] | None:
    """Of a .clangd file."""
    return re.search(rf"# cudadoctor: begin(?:(?!# cudadoctor: begin).)*?{END}", text, re.S)


def is_toolkit_path(text: str) -> bool:
    """An absolute path that by its shape leads to a toolkit, its headers or its programs."""
    return len(text) < 1000 and "${" not in text and bool(TOOLKIT_PATH.fullmatch(text.replace("\\", "/")))
