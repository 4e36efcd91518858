"""Starts the question to the driver. This runs before most imports, so it keeps its own few."""

from __future__ import annotations

import os
from contextlib import suppress

from cudadoctor.errors import Unanswered
from cudadoctor.host.fork import forked
from cudadoctor.host.machine import Host
from cudadoctor.host.process import Child, Forked


def relative_libcuda(host: Host) -> bool:
    """A relative entry of LD_LIBRARY_PATH holds a libcuda. It may be a stranger's code, so it is never loaded."""
    entries = host.env.get("LD_LIBRARY_PATH", "")
    if not entries:
        return False
    folder = host.find("libcuda.so.1", [os.path.join(host.cwd, entry) for entry in entries.split(":")])
    return bool(folder) and folder not in host.folders("LD_LIBRARY_PATH")


def ask_driver(host: Host) -> Child | None:
    if forked:
        return host.watch(Forked(*forked.pop()), "the driver's process")
    with suppress(Unanswered):
        if not relative_libcuda(host):
            return host.start_script("ask_driver")
    return None
