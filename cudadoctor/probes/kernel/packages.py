"""The driver's packages, as the system's package manager has them."""

from __future__ import annotations

import re

from cudadoctor.compat.drivers import is_driver_package
from cudadoctor.host.machine import Host

DPKG_ENTRY = r"Package: (\S*(?:nvidia|cuda)\S*)\nStatus: \w+ ok (?!config-files|not-installed)(?:.+\n)+?Version: (\S+)"
EPOCH = r"^\d+:"


def driver_packages(host: Host) -> dict[str, str]:
    return {name: re.sub(EPOCH, "", number) for name, number in candidates(host).items() if is_driver_package(name)}


def candidates(host: Host) -> dict[str, str]:
    """The version of each installed package that may be the driver's."""
    if status := host.peek("/var/lib/dpkg/status"):
        return dict(re.findall(DPKG_ENTRY, status))
    if folders := host.names("/var/lib/pacman/local"):
        return dict(re.findall(r"^(.+)-([^-\n]+-[^-\n]+)$", "\n".join(folders), re.M))
    if rpm := host.which("rpm"):  # asking for an owner is quick, and listing every package is not
        files = ("/usr/lib64/libcuda.so.1", "/usr/bin/nvidia-smi", *host.glob("/usr/src", "nvidia*/dkms.conf"))
        owners = host.run(rpm, "-qf", "--qf", r"%{NAME}\t%{VERSION}\n", *files).text
        return dict(re.findall(r"^(\S+)\t(\S+)$", owners, re.M))
    return {}
