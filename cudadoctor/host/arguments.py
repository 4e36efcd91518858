"""The files and folders that the user names on the command line."""

from __future__ import annotations

import os
import sys

from cudadoctor.errors import BadInput


def read_argument(path: str, size: int) -> bytes:
    """At most so many bytes of a file, a pipe, or for `-` standard input."""
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            return file.read(size)
    except OSError as failure:
        raise BadInput(f"{path} cannot be read: {failure.strerror}") from None


def names_in(path: str) -> list[str] | None:
    """None for what is no folder."""
    try:
        return os.listdir(path)
    except OSError:
        return None
