"""Takes a package transaction back, in the system or in a Python environment."""

from __future__ import annotations

from collections.abc import Iterator

from cudadoctor.changes.entries import PackagesEntry
from cudadoctor.changes.handlers.base import Leftover, Reversal
from cudadoctor.changes.transactions import completed, execute, for_undoing, installed, listed, simulate
from cudadoctor.errors import StepFailed
from cudadoctor.host import files
from cudadoctor.host.shell import SHELL
from cudadoctor.steps import (
    Packages,
)


class PackagesReversal(Reversal[PackagesEntry]):
    def describe(self) -> str:
        parts = []
        if self.entry.added:
            parts.append(f"uninstall {listed(self.entry.added)}")
        if self.entry.had and not self.entry.open:
            parts.append(f"put back {listed(self.entry.had)}")
        return "; ".join(parts) or "check the packages"

    def undo(self, finished: float) -> Leftover | None:
        entry, empty = self.entry, for_undoing(self.entry.step)
        if not empty.descriptor().is_reversible:
            return Leftover(f"To remove it, run: {empty._replace(remove=entry.step.install).show()}")
        if not entry.root and not files.exists(empty.environment or empty.program):
            return None  # the environment was deleted since
        if entry.open:
            empty.descriptor().recover(SHELL)
            entry = completed(entry)
        notes = list(restore_system(empty, entry) if entry.root else restore_environment(empty, entry))
        return Leftover(" ".join(notes)) if notes else None


def restore_system(empty: Packages, entry: PackagesEntry) -> Iterator[str]:
    now = installed(empty)
    if added := tuple(name for name in entry.added if name in now):
        removal = empty._replace(remove=added)
        if dependants := simulate(removal).removes - set(added):
            yield f"{listed(added)} stay installed, because {listed(dependants)} now need them."
        else:
            execute(removal, removal.descriptor().undo_options(SHELL))
    # Repositories seldom keep an older version, and a downgrade could break what came since.
    if upgraded := [name for name, old in entry.had.items() if now.get(name, old) != old]:
        yield f"These were upgraded along the way, and stay so: {listed(upgraded)}."
    if removed := tuple(name for name in entry.had if name not in now):
        again = empty._replace(install=removed)
        if not installs_alone(again):
            yield f"These could not be put back: {again.show()}"


def installs_alone(step: Packages) -> bool:
    """Run the step unless it would remove something. False when it was not run, or failed."""
    try:
        if simulate(step).removes:
            return False
        execute(step)
    except StepFailed:
        return False
    return True


def restore_environment(empty: Packages, entry: PackagesEntry) -> Iterator[str]:
    """The old come back before the new go, so that a failure leaves what works."""
    manager, now = empty.descriptor(), installed(empty)
    if later := [name for name, got in entry.got.items() if now.get(name) not in (got, entry.had.get(name))]:
        yield f"The packages stay as they are, because {', '.join(later)} changed since."
        return
    replaced = {name: old for name, old in entry.had.items() if now.get(name) != old}
    reinstalls = [empty._replace(install=one.install, options=one.options) for one in manager.reinstalls(replaced)]
    for done, step in enumerate(reinstalls):
        try:
            execute(step)
        except StepFailed as failure:
            commands = " && ".join(left.show() for left in reinstalls[done:])
            yield f"{failure}\nThe new packages stay. To put the old ones back, run: {commands}"
            return
    if added := tuple(installed(empty).keys() & entry.added):
        execute(empty._replace(remove=added))
        if manager.shares_files:
            for step in reinstalls:
                execute(step)
