"""Finds CUTLASS, which no toolkit includes: the project's own copy first, then the user's, then the system's."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence

from cudadoctor.facts.project import Cutlass, CutlassOrigin, Submodule
from cudadoctor.host.machine import Host
from cudadoctor.support.places import data_folder

HEADER = "include/cutlass/cutlass.h"
INCLUDES = ("include", "tools/util/include", "examples/common")
VARIABLES = ("CUTLASS_PATH", "CUTLASS_DIR", "CUTLASS_HOME", "CUTLASS_ROOT")
VENDORED = (
    "",
    "third_party",
    "third-party",
    "thirdparty",
    "3rdparty",
    "external",
    "extern",
    "deps",
    "dependencies",
    "csrc",
)
IN_WHEEL = "cutlass_library/source"


def submodule(host: Host, repository: str) -> Submodule | None:
    """By its address, whatever its folder is called."""
    for section in re.split(r"^[ \t]*\[", host.peek(os.path.join(repository, ".gitmodules"), 1 << 18), flags=re.M):
        fields = {
            key.lower(): value.strip(' \t\r"') for key, value in re.findall(r"^[ \t]*(\w+)[ \t]*=(.*)", section, re.M)
        }
        if fields.get("path") and fields.get("url", "").lower().rstrip("/").endswith(("/cutlass", "/cutlass.git")):
            return Submodule(repository, fields["path"], host.exists(os.path.join(repository, ".git")))
    return None


def places(
    host: Host, folders: Sequence[str], pinned: str, site_packages: Callable[[], Sequence[str]]
) -> Iterator[tuple[str, CutlassOrigin]]:
    yield pinned, "project"
    yield from ((host.env.get(name, ""), "clone") for name in VARIABLES)
    for folder in folders:
        origin: CutlassOrigin = "clone" if folder == host.home else "project"
        yield folder, origin
        yield from ((os.path.join(folder, parent, "cutlass"), origin) for parent in VENDORED)
        yield os.path.join(folder, "build/_deps/cutlass-src"), "project"
        yield os.path.join(os.path.dirname(folder), "cutlass"), "clone"
    yield from ((os.path.join(folder, IN_WHEEL), "pip") for folder in site_packages())
    yield os.path.join(data_folder(host.home, host.env), "cutlass", IN_WHEEL), "pip"
    yield os.path.join(host.home, "cutlass"), "clone"
    yield from ((os.path.dirname(folder.rstrip("/")), "system") for folder in host.folders("CPATH"))
    yield from ((prefix, "system") for prefix in (host.env.get("CONDA_PREFIX", ""), "/usr/local", "/usr"))


def find(host: Host, folders: Sequence[str], pinned: str, site_packages: Callable[[], Sequence[str]]) -> Cutlass | None:
    for root, origin in places(host, folders, pinned, site_packages):
        if os.path.isabs(root) and host.exists(os.path.join(root, HEADER)):
            return inspect(host, os.path.normpath(root), origin)
    return None


def inspect(host: Host, root: str, origin: CutlassOrigin) -> Cutlass:
    """Older releases state their version only in CMakeLists.txt."""
    header = host.peek(os.path.join(root, "include/cutlass/version.h"), 1 << 14)
    numbers = re.findall(r"#define CUTLASS_(?:MAJOR|MINOR|PATCH) +([0-9]{1,4})", header)
    if not numbers:
        stated = re.search(
            r"project\(CUTLASS VERSION (\d+)\.(\d+)\.(\d+)", host.peek(f"{root}/CMakeLists.txt", 1 << 16)
        )
        numbers = list(stated.groups()) if stated else []
    includes = (os.path.normpath(os.path.join(root, folder)) for folder in INCLUDES)
    return Cutlass(root, tuple(map(int, numbers)), origin, tuple(filter(host.exists, includes)))
