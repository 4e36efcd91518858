"""Take back the last applied plan. Your own later edits stay, and it says what it cannot take back."""

from __future__ import annotations

import argparse
import time

from cudadoctor.changes.journal import Journal, history
from cudadoctor.errors import StepFailed
from cudadoctor.host.privilege import can_raise
from cudadoctor.reports.terminal import printable

EXAMPLES = """\
  cudadoctor undo           show what would be taken back, and ask
  cudadoctor undo --list    every plan that was applied"""


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    parser.add_argument("--list", action="store_true", help="show the history, and change nothing")
    parser.add_argument("--driver", action="store_true", help="allow taking back a change to the driver or what boots")


def heading(journal: Journal) -> str:
    state = "interrupted" if journal.open else "applied"
    if journal.undone:
        state = "undone"
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(journal.time))
    return printable(f"{journal.number:3}  {when}  {state:11}  {journal.title}")


def run(args: argparse.Namespace) -> int:
    if args.list or not history():
        print("\n".join(map(heading, history())) or "No plan has been applied.")
        return 0
    from cudadoctor.changes.undo import describe, undo
    from cudadoctor.cli.session import Session

    session = Session(args)
    journal = next((old for old in reversed(session.history) if not old.undone), None)
    if not journal:
        print("Every plan has been taken back already.")
        return 0
    entries = journal.entries + journal.open
    session.say(heading(journal), "bold")
    session.say("\n".join(f"  {text}" for text in describe(entries)))
    if any(entry.driver for entry in entries) and not args.driver:
        raise StepFailed("nothing was changed: this touches the driver or what boots. Add --driver to allow it.")
    if not session.confirm("Take it back?"):
        raise StepFailed("nothing was changed")
    if any(entry.root for entry in entries) and not can_raise():
        raise StepFailed("nothing was changed: this needs root, and sudo is not available.")
    but = ""
    for note in undo(journal):
        but = ", except as said above"
        session.say(note, "yellow")
    session.say(f"Taken back{but}. Shells that are open keep their variables until they are closed.")
    return 0
