"""The folder of the journals, and the lock by which runs take turns."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from typing import IO

from cudadoctor.errors import StepFailed
from cudadoctor.host import privilege
from cudadoctor.support.places import state_folder


def folder() -> str:
    return state_folder(os.path.expanduser("~"), os.environ)


def lock(waiting: Callable[[], None]) -> IO[bytes]:
    """Held until the process and its commands end, however they end."""
    try:
        os.makedirs(folder(), mode=0o700, exist_ok=True)
        file = open(os.path.join(folder(), "lock"), "ab")  # noqa: SIM115
    except OSError as error:
        raise StepFailed(
            f"nothing was changed, because no journal can be kept in {folder()}: {error.strerror}"
        ) from None
    if not try_lock(file):
        waiting()
        while not try_lock(file):
            time.sleep(0.1)
    if sys.platform != "win32":
        privilege.inherited[:] = [file.fileno()]
    return file


def try_lock(file: IO[bytes]) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
