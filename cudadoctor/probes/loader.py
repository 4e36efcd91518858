"""Every copy of each CUDA library that the dynamic loader can reach, in the order that it tries them."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator

from cudadoctor.errors import Unanswered
from cudadoctor.facts.driver import Library, Loader
from cudadoctor.facts.system import Line
from cudadoctor.host.machine import Host

NAME = (
    r"lib(?:cuda|nvidia-ml|cudart|cudnn\w*|cublas\w*|cufft|curand|cusolver|cusparse\w*|nvJitLink|nvrtc|nccl)\.so[.\d]*"
)
TRIPLE = f"{os.uname().machine}-linux-gnu" if sys.platform == "linux" else ""
SYSTEM_FOLDERS = (f"/usr/lib/{TRIPLE}", "/usr/lib64", "/usr/lib")
DRIVER_FOLDERS = (
    "/usr/lib/wsl/lib",
    "/usr/local/nvidia/lib64",
    "/usr/lib64-nvidia",
    "/run/opengl-driver/lib",
    f"/usr/lib/{TRIPLE}/tegra",
)


def probe(host: Host) -> Loader:
    cache = re.findall(rf"\t({NAME}) \(.*?\) => (.+)", cache_listing(host))
    variable = host.env.get("LD_LIBRARY_PATH", "")
    places = [
        (name, os.path.join(host.cwd, entry, name), entry or ".")
        for entry in dict.fromkeys(variable.split(":") if variable else ())
        for name in host.names(os.path.join(host.cwd, entry))
        if re.fullmatch(NAME, name)
    ]
    places += [(name, path, "") for name, path in cache]
    places += [("libcuda.so.1", f"{folder}/libcuda.so.1", "") for folder in SYSTEM_FOLDERS]

    copies: dict[str, dict[str, Library]] = {}
    for name, path, entry in places:
        if found := library(host, path, entry):
            copies.setdefault(name, {}).setdefault(found.path, found)
    libraries = {name: tuple(found.values()) for name, found in copies.items()}
    if "libcuda.so.1" not in libraries:
        strays = (library(host, f"{folder}/libcuda.so.1") for folder in DRIVER_FOLDERS)
        return Loader(libraries, strays=tuple(filter(None, strays)))
    config = tuple(configured(host))
    return Loader(libraries, config, {line.text: host.real(line.text) for line in config})


def cache_listing(host: Host) -> str:
    """Empty on a system whose loader keeps no cache."""
    ldconfig = host.admin_tool("ldconfig")
    if not ldconfig or not host.exists("/etc/ld.so.cache"):
        return ""
    listing = host.run(ldconfig, "-p").text
    if " => " not in listing:
        raise Unanswered(f"{ldconfig} -p listed no library: {listing.strip()[:200]!r}")
    return listing


def library(host: Host, path: str, entry: str = "") -> Library | None:
    """Nothing for a file that the loader would pass over: a dangling link, or a 32-bit library."""
    status = host.stat(path)
    if not status or host.peek(path, 5).encode() == b"\x7fELF\x01":
        return None
    real = host.real(path)
    numbered = re.search(r"\.so\.(\d{3}\.[\d.]+)$", real)
    return Library(path, real, numbered[1] if numbered else "", entry, status.st_size)


def configured(host: Host) -> Iterator[Line]:
    for path in (*host.glob("/etc/ld.so.conf.d", "*.conf"), "/etc/ld.so.conf"):
        for number, text in enumerate(host.peek(path).split("\n"), 1):
            if text.strip().startswith("/"):
                yield Line(path, number, text.strip())
