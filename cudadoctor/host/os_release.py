"""The fields of os-release as they are written, with their names in lower case."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress

import distro

from cudadoctor.host.machine import Host

PATHS = ("/etc/os-release", "/usr/lib/os-release")
SIZE_LIMIT = 1 << 16
BYTE_ORDER_MARK = "\ufeff"


def os_release(host: Host, paths: Iterable[str] = PATHS) -> dict[str, str]:
    """Of the first file that can be read."""
    for path in paths:
        text, status = host.peek(path, SIZE_LIMIT), host.stat(path)
        if not text or not status:
            continue
        if status.st_size <= SIZE_LIMIT:  # distro reads all of a file, and slowly
            with suppress(ValueError, OSError):  # an unclosed quote, or bytes that are not UTF-8
                return parsed(path)
        return salvaged(text)
    return {}


def parsed(path: str) -> dict[str, str]:
    """Not distro.id() and its like, which rename some distributions and look in other files."""
    system = distro.LinuxDistribution(
        os_release_file=path, include_lsb=False, include_uname=False, include_oslevel=False
    )
    return {name.removeprefix(BYTE_ORDER_MARK): value for name, value in system.os_release_info().items()}


def salvaged(text: str) -> dict[str, str]:
    """distro refuses a whole file for one damaged line, and the other lines still name the system."""
    lines = re.findall(r"^(\w+)=(.*)", text, re.M)
    return {name.lower(): value.strip("\"'\r ") for name, value in lines}
