"""Runs one fix: every step, or none."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from cudadoctor.changes import keys, packages, registry
from cudadoctor.changes.journal import Journal
from cudadoctor.changes.plan import writes
from cudadoctor.changes.undo import roll_back
from cudadoctor.errors import StepFailed
from cudadoctor.facts.system import System
from cudadoctor.host import files
from cudadoctor.host.privilege import run
from cudadoctor.steps import (
    CheckKey,
    Copy,
    Download,
    Fix,
    Link,
    Packages,
    Redist,
    Run,
    SetVariable,
    Step,
    Tell,
    Unpack,
    WriteFile,
)


def copies(step: Copy) -> Iterator[WriteFile]:
    folder, pattern = os.path.split(step.source)
    sources = glob.glob(os.path.join(glob.escape(folder), pattern))
    if not sources:
        raise StepFailed(f"there is no {step.source}")
    for source in sources:
        path = step.path + os.path.basename(source) * step.path.endswith("/")
        if (content := files.read(source) or "") != files.read(path):
            yield WriteFile(path, content, step.root)


class Worker(NamedTuple):
    journal: Journal
    system: System
    driver: bool  # --driver was given
    say: Callable[[str], None]

    def apply(self, fix: Fix) -> None:
        try:
            self.carry_out(fix.steps)
            self.journal.finish(fix.summary)
        except BaseException as failure:
            for note in roll_back(self.journal):
                self.say(note)
            if isinstance(failure, KeyboardInterrupt) and not self.journal.open:
                self.say(f"Stopped, and taken back: {fix.summary}")
            if isinstance(failure, OSError) and not isinstance(failure, BrokenPipeError):
                raise StepFailed(str(failure)) from None
            raise

    def carry_out(self, steps: Sequence[Step]) -> None:
        for downloading, group in groupby(steps, lambda step: isinstance(step, Download)):
            (self.download if downloading else self.perform_all)(list(group))

    def download(self, steps: Sequence[Step]) -> None:
        from cudadoctor.host.downloads import fetch

        for step in steps:
            self.say(step.show())
        fetch([step for step in steps if isinstance(step, Download)])

    def perform_all(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if not isinstance(step, Tell):
                self.say(step.show())
                self.perform(step)

    def perform(self, step: Step) -> None:
        begin = self.journal.begin
        if isinstance(step, Link):
            if os.path.lexists(step.path) and not os.path.islink(step.path):
                raise StepFailed(f"{step.path} is a real file or folder, and is not replaced by a link")
            begin(
                self.entry("link", step.path, step.root)
                | {"before": files.link_target(step.path), "after": step.target}
            )
            files.link(step.path, step.target, step.root)
        elif isinstance(step, Run):
            begin({"kind": "command", **step._asdict()})
            run(step.argv, step.root)
        elif isinstance(step, Unpack):
            from cudadoctor.host.archives import unpack

            self.claim(step.folder)
            unpack(step)
        elif isinstance(step, Packages):
            if step.prefix:
                self.claim(step.prefix)
            guest = self.system.platform != "linux" or bool(self.system.container)  # the driver is someone else's
            packages.transact(step, self.driver and (step.driver or not guest), begin, self.journal.save)
        elif isinstance(step, Redist):
            from cudadoctor.changes.redist import expand

            self.carry_out(expand(step))
        elif isinstance(step, CheckKey):
            keys.check(step)
        elif isinstance(step, SetVariable) and self.system.platform == "windows" and (entry := registry.change(step)):
            begin(entry)
            registry.write(step.name, entry["after"])
        for write in list(copies(step) if isinstance(step, Copy) else writes(step, self.system)):
            if not write.root and not files.writable(write.path):
                raise StepFailed(f"{write.path} is read-only")
            texts = {"before": files.read(write.path), "after": write.content, "driver": write.driver}
            begin(self.entry("file", os.path.realpath(write.path), write.root) | texts)
            files.write(write.path, write.content, write.root, write.mode)

    def claim(self, folder: str) -> None:
        """Record that a folder is about to be filled, so that undo removes it if it is new."""
        if not any(entry.get("path") == folder for entry in self.journal.open):
            self.journal.begin(self.entry("folder", folder, False) | {"existed": os.path.lexists(folder)})

    def entry(self, kind: str, path: str, root: bool) -> dict[str, object]:
        return {"kind": kind, "path": path, "root": root, "folders": files.absent_folders(path)}
