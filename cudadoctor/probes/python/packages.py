"""The installed distributions that have to do with CUDA, by their folders' names and their metadata."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations

from cudadoctor.compat.frameworks import providers, site_of
from cudadoctor.facts.python import Overlap, Package
from cudadoctor.host.machine import Host
from cudadoctor.support.versions import version

STEMS = ("torch", "jax", "tensorflow", "tf_nightly", "cupy", "onnxruntime", "nvidia", "pip-")
SHARED_FOLDERS = ("nvidia-cudnn-cu", "nvidia-nccl-cu")  # their files have the same names for every CUDA


def installed(host: Host, sites: Iterable[str]) -> dict[str, Package]:
    """The first folder wins, as it does for imports. Within one, a leftover of an older version loses."""
    packages: dict[str, Package] = {}
    for site in sites:
        entries = [entry for entry in host.names(site) if entry.endswith("-info") and entry.lower().startswith(STEMS)]
        for entry in sorted(entries, key=lambda entry: version(entry.partition("-")[2]), reverse=True):
            name, number, *_ = *entry.rpartition(".")[0].split("-"), ""
            name = name.lower().replace("_", "-")
            packages.setdefault(name, Package(name, number, os.path.join(site, entry)))
    return packages


def requirement(host: Host, package: Package, name: str, operators: str = "==|>=") -> str:
    """The lowest version of another distribution that this one asks for, under any extra."""
    for line in host.peek(f"{package.info}/METADATA", 1 << 16).splitlines():
        wanted = line.removeprefix(f"Requires-Dist: {name}")
        if wanted != line and wanted[:1] in tuple(" (<=>"):
            found = re.search(rf"(?:{operators}) *([0-9][0-9.]*[0-9])", wanted.partition(";")[0])
            return found[1] if found else ""
    return ""


def binaries(host: Host, package: Package) -> dict[str, str]:
    """The shared libraries in a distribution's RECORD, with their sizes."""
    rows = (line.split(",") for line in host.peek(f"{package.info}/RECORD").splitlines() if ".so" in line)
    return {row[0]: row[-1] for row in rows}


def overlaps(host: Host, packages: Mapping[str, Package]) -> Iterator[Overlap]:
    """pip lets one distribution overwrite another's files. The sizes in RECORD tell which came last."""
    groups = [providers(packages, module) for module in ("cupy", "onnxruntime")]
    for stem in SHARED_FOLDERS:
        wheels = sorted(package for name, package in packages.items() if name.startswith(stem))
        pairs = [(a, b) for a, b in combinations(wheels, 2) if site_of(a) == site_of(b)]
        groups.append(sorted({p for a, b in pairs if binaries(host, a).keys() & binaries(host, b) for p in (a, b)}))
    for group in groups:
        if len(group) > 1:
            whole = [package.name for package in group if intact(host, package)]
            yield Overlap(tuple(group), whole[0] if len(whole) == 1 else "")


def intact(host: Host, package: Package) -> bool:
    recorded = binaries(host, package)
    found = {path: status.st_size for path in recorded if (status := host.stat(f"{site_of(package)}/{path}"))}
    return bool(recorded) and recorded == {path: str(size) for path, size in found.items()}
