"""Folders of cudadoctor's own, and the archives that fill them."""

from __future__ import annotations

from collections.abc import Iterator
from shlex import join

from cudadoctor.changes.entries import FolderEntry
from cudadoctor.changes.handlers.base import Handler, Leftover, Reversal, Work
from cudadoctor.host import files
from cudadoctor.steps import (
    Unpack,
)


def claim(work: Work, folder: str) -> None:
    """Record that a folder is about to be filled, so that undo removes it if it is new."""
    if not any(entry.kind == "folder" and entry.path == folder for entry in work.journal.open):
        work.journal.begin(FolderEntry(folder, files.is_taken(folder), tuple(files.absent_folders(folder))))


class UnpackHandler(Handler[Unpack]):
    def apply(self, work: Work) -> None:
        from cudadoctor.host.archives import unpack

        claim(work, self.step.folder)
        unpack(self.step)

    def script(self, driver: bool) -> Iterator[str]:
        yield join(["mkdir", "-p", self.step.folder])
        yield self.step.show()


class FolderReversal(Reversal[FolderEntry]):
    @property
    def subject(self) -> object:
        return self.entry.path

    def describe(self) -> str:
        if self.entry.existed:
            return f"(cannot be taken back: files added to {self.entry.path})"
        return f"remove {self.entry.path}"

    def undo(self, finished: float) -> Leftover | None:
        path = self.entry.path
        if self.entry.existed:
            return Leftover(f"{path} existed before, and keeps what was added to it.")
        if file := files.changed_since(path, finished):
            return Leftover(f"{path} is left in place, because {file} was added or changed since.")
        files.remove_tree(path)
        files.remove_if_empty(self.entry.folders, self.entry.root)
        return None
