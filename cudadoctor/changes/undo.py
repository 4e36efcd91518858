"""Takes journal entries back, last first."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from cudadoctor.changes.entries import Entry
from cudadoctor.changes.handlers import reversal_for
from cudadoctor.changes.handlers.base import Leftover
from cudadoctor.changes.journal import Journal
from cudadoctor.errors import StepFailed


def describe(entries: Sequence[Entry]) -> list[str]:
    """What taking them back does."""
    reversals = map(reversal_for, reversed(entries))
    return list({reversal.subject: reversal.describe() for reversal in reversals}.values())


def take_back(entry: Entry, finished: float) -> Iterator[Leftover]:
    reversal = reversal_for(entry)
    try:
        leftover = reversal.undo(finished)
    except OSError as error:
        raise StepFailed(f"could not {reversal.describe()}: {error.strerror}") from None
    if leftover:
        yield leftover


def unwind(journal: Journal, entries: list[Entry], finished: float) -> Iterator[Leftover]:
    """Empty a list of the journal's, saving as it goes."""
    for index in reversed(range(len(entries))):
        if reversal_for(entries[index]).runs_last:
            continue
        yield from take_back(entries[index], finished)
        del entries[index]
        with suppress(StepFailed):  # on a full disk, taking back is what makes room
            journal.save()
    for entry in dict.fromkeys(entries):
        yield from take_back(entry, finished)
    entries.clear()


def roll_back(journal: Journal) -> list[str]:
    """Take back a fix that failed or was interrupted."""
    try:
        leftovers = list(unwind(journal, journal.open, time.time()))
        journal.save()
    except StepFailed as failure:
        return [f"It could not all be taken back yet, and the next run tries again: {failure}"]
    return [leftover.text for leftover in leftovers if not leftover.by_nature]


def undo(journal: Journal) -> Iterator[str]:
    """Yields what could not be taken back."""
    for leftover in unwind(journal, journal.open, time.time()):
        yield leftover.text
    for leftover in unwind(journal, journal.entries, journal.time):
        yield leftover.text
    journal.undone = True
    journal.save()
