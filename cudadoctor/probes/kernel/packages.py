"""What the system's package manager has installed, and what it offers."""

from __future__ import annotations

import re

from cudadoctor.compat.drivers import is_driver_package
from cudadoctor.host.machine import Host


def driver_packages(host: Host) -> dict[str, str]:
    found: list[tuple[str, str]] = []
    if status := host.peek("/var/lib/dpkg/status"):
        entry = (
            r"Package: (\S*(?:nvidia|cuda)\S*)\nStatus: \w+ ok (?!config-files|not-installed)(?:.+\n)+?Version: (\S+)"
        )
        found = re.findall(entry, status)
    elif folders := host.names("/var/lib/pacman/local"):
        found = re.findall(r"^(.+)-([^-\n]+-[^-\n]+)$", "\n".join(folders), re.M)
    elif host.which("rpm"):  # asking for an owner is quick, and listing every package is not
        files = ("/usr/lib64/libcuda.so.1", "/usr/bin/nvidia-smi", *host.glob("/usr/src", "nvidia*/dkms.conf"))
        owners = host.run(host.which("rpm"), "-qf", "--qf", r"%{NAME}\t%{VERSION}\n", *files).text
        found = re.findall(r"^(\S+)\t(\S+)$", owners, re.M)
    return {name: re.sub(r"^\d+:", "", version) for name, version in found if is_driver_package(name)}


def gcc_versions_offered(host: Host) -> tuple[int, ...]:
    """From apt's lists as they are on disk. The options keep apt from writing its cache."""
    options = ("-oDir::Cache::pkgcache=", "-oDir::Cache::srcpkgcache=")
    names = host.ask("apt-cache", *options, "pkgnames", "g++-")
    return tuple(sorted({int(major) for major in re.findall(r"^g\+\+-(\d+)$", names, re.M)}))
