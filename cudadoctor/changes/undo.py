"""Takes journal entries back, last first. Each may be taken back twice, or without ever having happened."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from shlex import join

from cudadoctor.changes import packages, registry
from cudadoctor.changes.journal import Entry, Journal
from cudadoctor.errors import StepFailed
from cudadoctor.host import files
from cudadoctor.host.privilege import attempt, run


def describe(entry: Entry) -> str:
    """What taking the entry back does."""
    kind = entry["kind"]
    if kind == "packages":
        return packages.describe_undo(entry)
    if kind == "command":
        again = entry["argv"] if entry["refresh"] else entry["undo"]
        return f"run {join(again)}" if again else f"(cannot be taken back: {join(entry['argv'])})"
    if kind == "variable":
        return f"restore the variable {entry['name']}"
    if kind == "folder":
        return (
            f"(cannot be taken back: files added to {entry['path']})" if entry["existed"] else f"remove {entry['path']}"
        )
    return f"{'remove' if entry['before'] is None else 'restore'} {entry['path']}"


def take_back(entry: Entry, finished: float) -> str:
    """Returns what could not be taken back, if anything."""
    kind, root = entry["kind"], entry["root"]
    if kind == "packages":
        return packages.undo(entry)
    if kind == "variable":
        return registry.restore(entry)
    if kind == "command":
        if entry["undo"]:
            code, text = attempt(entry["undo"], root)
            return f"`{join(entry['undo'])}` said: {text.strip()[-200:]}" if code else ""
        return "" if entry["refresh"] else f"What `{join(entry['argv'])}` did cannot be taken back."
    left = {"file": restore_file, "link": restore_link, "folder": remove_folder}[kind](entry, finished)
    files.remove_if_empty(entry["folders"], root)
    return left


def restore_file(entry: Entry, _: float) -> str:
    path, before, current = entry["path"], entry["before"], files.read(entry["path"])
    files.discard_draft(path)
    if current is None or current == before:
        return ""
    restored = files.without_change(current, before or "", entry["after"])
    if restored is None:
        return f"{path} was edited since, in the same lines, and is left as it is."
    if before is None and not restored:
        files.remove(path, entry["root"])
    elif restored != current:
        files.write(path, restored, entry["root"])
    return ""


def restore_link(entry: Entry, _: float) -> str:
    path, current = entry["path"], files.link_target(entry["path"])
    if current != entry["after"]:
        return "" if current == entry["before"] else f"{path} was changed since, and is left as it is."
    files.remove(path, entry["root"]) if entry["before"] is None else files.link(path, entry["before"], entry["root"])
    return ""


def remove_folder(entry: Entry, finished: float) -> str:
    path = entry["path"]
    if entry["existed"]:
        return f"{path} existed before, and keeps what was added to it."
    for folder, _, names in os.walk(path):
        for file in (os.path.join(folder, name) for name in names if "__pycache__" not in folder):
            if finished < os.lstat(file).st_mtime <= time.time():
                return f"{path} is left in place, because {file} was added or changed since."
    if os.path.lexists(path):
        shutil.rmtree(path)
    return ""


def unwind(journal: Journal, entries: list[Entry], finished: float) -> Iterator[str]:
    """Empty a list of the journal's, saving as it goes. Commands that rebuild from files run again at the end."""
    for entry in reversed(list(entries)):
        if not entry.get("refresh"):
            try:
                yield from filter(None, [take_back(entry, finished)])
            except OSError as error:
                raise StepFailed(f"could not {describe(entry)}: {error.strerror}") from None
            del entries[max(index for index, other in enumerate(entries) if other is entry)]
            with suppress(StepFailed):  # on a full disk, taking back is what makes room
                journal.save()
    for argv, root in dict.fromkeys((tuple(entry["argv"]), entry["root"]) for entry in entries):
        try:
            run(argv, root)
        except StepFailed as failure:
            yield str(failure)
    entries.clear()


def roll_back(journal: Journal) -> list[str]:
    """Take back a fix that failed or was interrupted."""
    try:
        notes = [note for note in unwind(journal, journal.open, time.time()) if "cannot be taken back" not in note]
        journal.save()
    except StepFailed as failure:
        return [f"It could not all be taken back yet, and the next run tries again: {failure}"]
    return notes


def undo(journal: Journal) -> Iterator[str]:
    yield from unwind(journal, journal.open, time.time())
    yield from unwind(journal, journal.entries, journal.time)
    journal.undone = True
    journal.save()
