"""Steps that make a symbolic link."""

from __future__ import annotations

from collections.abc import Iterator
from shlex import join, quote

from cudadoctor.changes.entries import LinkEntry
from cudadoctor.changes.handlers.base import Handler, Leftover, PathReversal, Preview, Work, as_root
from cudadoctor.errors import StepFailed
from cudadoctor.host import files
from cudadoctor.steps import (
    Link,
)


class LinkHandler(Handler[Link]):
    def pending(self, preview: Preview) -> bool:
        return files.link_target(self.step.path) != self.step.target

    def apply(self, work: Work) -> None:
        path, target, root = self.step
        before = files.link_target(path)
        if before is None and files.is_taken(path):
            raise StepFailed(f"{path} is a real file or folder, and is not replaced by a link")
        work.journal.begin(LinkEntry(path, before, target, tuple(files.absent_folders(path)), root))
        files.link(path, target, root)

    def script(self, driver: bool) -> Iterator[str]:
        path, target, root = self.step
        yield as_root(root, f'mkdir -p "$(dirname {quote(path)})"')
        yield as_root(root, join(["ln", "-sfn", "--", target, path]))


class LinkReversal(PathReversal[LinkEntry]):
    def restore(self) -> Leftover | None:
        entry = self.entry
        current = files.link_target(entry.path)
        if current == entry.before:
            return None
        if current != entry.after:
            return Leftover(f"{entry.path} was changed since, and is left as it is.")
        if entry.before is None:
            files.remove(entry.path, entry.root)
        else:
            files.link(entry.path, entry.before, entry.root)
        return None
