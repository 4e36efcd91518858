"""The record of what was changed. Each entry is on disk before its change is made."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable
from typing import IO, Any

from cudadoctor.errors import BadInput, StepFailed
from cudadoctor.host import files, privilege
from cudadoctor.support.places import state_folder

FORMAT = 1
Entry = dict[str, Any]  # docs/safety.md gives the kinds and their fields


def folder() -> str:
    return state_folder(os.path.expanduser("~"), os.environ)


class Journal:
    """One applied plan. `entries` are of finished fixes, and `open` of the fix that is under way."""

    def __init__(self, number: int, title: str) -> None:
        self.number, self.title = number, title
        self.time = time.time()
        self.undone = False
        self.fixes: list[str] = []
        self.entries: list[Entry] = []
        self.open: list[Entry] = []

    @property
    def path(self) -> str:
        return os.path.join(folder(), f"{self.number:06}.json")

    def save(self) -> None:
        if self.fixes or self.open:
            files.write(self.path, json.dumps({"format": FORMAT, **vars(self)}, indent=1), mode=0o600)
        else:
            files.remove(self.path, root=False)

    def begin(self, entry: Entry) -> None:
        self.open.append(entry)
        self.save()

    def finish(self, summary: str) -> None:
        """The fix that was under way is complete."""
        before = self.fixes, self.entries, self.open
        if self.open:
            self.fixes, self.entries, self.open = [*self.fixes, summary], self.entries + self.open, []
            self.time = time.time()
            try:
                self.save()
            except StepFailed:
                self.fixes, self.entries, self.open = before
                raise


def load(path: str) -> Journal:
    try:
        with open(path, encoding="utf-8") as file:
            data = json.load(file)
        if data.pop("format") > FORMAT:
            raise BadInput(f"{path} was written by a newer cudadoctor; upgrade this one")
        journal = Journal(0, "")
        vars(journal).update({name: data[name] for name in vars(journal)})
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise BadInput(f"the journal {path} is damaged ({error!r}); move it away to go on without it") from None
    return journal


def history() -> list[Journal]:
    """Oldest first."""
    names = sorted(os.listdir(folder())) if os.path.isdir(folder()) else []
    return [load(os.path.join(folder(), name)) for name in names if name.endswith(".json")]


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
    privilege.inherited[:] = [file.fileno()] * (sys.platform != "win32")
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
