"""Steps that set a variable for every new shell: in files, or on Windows in the registry."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from shlex import join

from cudadoctor.changes import shells, startup
from cudadoctor.changes.entries import VariableEntry
from cudadoctor.changes.handlers.base import FileChange, Handler, Leftover, Preview, Reversal, Work
from cudadoctor.changes.handlers.text_files import FilesHandler, Write, WriteFileHandler
from cudadoctor.errors import BadInput
from cudadoctor.facts.system import System
from cudadoctor.host import files, registry
from cudadoctor.steps import (
    SetVariable,
    WriteFile,
)

NO_SCRIPT_ON_WINDOWS = "--script writes a POSIX shell script. On Windows use --json, or `cudadoctor env` for variables."


class VariableHandler(FilesHandler[SetVariable]):
    def writes(self, read: shells.Reader) -> list[Write]:
        texts = shells.environment_files(self.system, self.step, read)
        writes = [Write(path, text, role="variables") for path, text in texts.items()]
        for path, hook in startup.hooks(self.system).items():
            if files.writable(path):
                text = startup.hooked(path, read(path) or "", hook, self.step.name)
                writes.append(Write(path, text, role="start-up"))
        return writes

    def script(self, driver: bool) -> Iterator[str]:
        """All variables share their files, which `files_script` writes once."""
        for line in f"{self.step.show()} (written below)".splitlines():
            yield f"## {line}"


def files_script(changes: Mapping[str, FileChange], system: System) -> Iterator[str]:
    for path, change in changes.items():
        if change.role == "variables":
            yield from WriteFileHandler(WriteFile(path, change.after), system).script(driver=False)
        elif change.role == "start-up":
            hook = startup.hooks(system)[path]
            following = change.after.partition(f"{hook}\n")[2].partition("\n")[0]
            yield join(["hook", path, hook, following])


class RegistryHandler(Handler[SetVariable]):
    def entry(self) -> VariableEntry:
        name, value, how = self.step
        before = registry.read(name)
        after = shells.changed({} if before is None else {name: before}, [self.step]).get(name)
        return VariableEntry(name, value, how, before, after)

    def pending(self, preview: Preview) -> bool:
        entry = self.entry()
        return entry.after != entry.before

    def apply(self, work: Work) -> None:
        entry = self.entry()
        if entry.after != entry.before:
            work.journal.begin(entry)
            registry.write(entry.name, entry.after)

    def script(self, driver: bool) -> Iterator[str]:
        raise BadInput(NO_SCRIPT_ON_WINDOWS)


class RegistryReversal(Reversal[VariableEntry]):
    @property
    def subject(self) -> object:
        return self.entry.name

    def describe(self) -> str:
        return f"restore the variable {self.entry.name}"

    def undo(self, finished: float) -> Leftover | None:
        entry = self.entry
        current = registry.read(entry.name)
        added_a_folder = entry.how == "prepend" and entry.value not in (entry.before or "").split(os.pathsep)
        if current == entry.after:
            registry.write(entry.name, entry.before)
        elif current and added_a_folder:
            removal = SetVariable(entry.name, entry.value, "remove")
            registry.write(entry.name, shells.changed({entry.name: current}, [removal])[entry.name])
        elif current != entry.before:
            return Leftover(f"{entry.name} was changed since, and is left as it is.")
        return None
