"""Looking at a project's files and folders, which may be of any size."""

from __future__ import annotations

import os

from cudadoctor.facts.project import Program
from cudadoctor.host.machine import Host

FILE_LIMIT = 1 << 18  # of a project's file, only this much is read
FOLDER_LIMIT = 1 << 16  # a folder whose own listing is larger than this is not listed
MOST_NAMES = 300


def some_names(host: Host, folder: str) -> list[str]:
    status = host.stat(folder)
    if not status or status.st_size > FOLDER_LIMIT:
        return []
    return sorted(host.names(folder))[:MOST_NAMES]


def program(host: Host, name: str, value: str) -> Program:
    """CMake takes a path or a name on PATH, with arguments after it."""
    for word in (value, *value.split()[:1]):
        path = os.path.join(host.cwd, word) if os.path.dirname(word) else host.which(word)
        if path and host.is_file(path):
            return Program(name, value, host.real(path))
    return Program(name, value)
