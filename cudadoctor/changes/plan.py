"""What a list of fixes would really change here. The same functions give the preview and the writes."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cudadoctor.changes import registry, shells, startup
from cudadoctor.errors import StepFailed
from cudadoctor.facts.system import System
from cudadoctor.host import files
from cudadoctor.steps import (
    EditLine,
    Fix,
    Link,
    Packages,
    Run,
    SetVariable,
    Step,
    Tell,
    WriteFile,
    needs_root,
    touches_driver,
)


class FileChange(NamedTuple):
    before: str | None
    after: str
    root: bool


class Plan(NamedTuple):
    title: str
    fixes: tuple[Fix, ...]  # less the steps that are in place already
    withheld: tuple[Fix, ...] = ()  # the ones that need --driver
    files: dict[str, FileChange] = {}

    @property
    def steps(self) -> list[Step]:
        return [step for fix in self.fixes for step in fix.steps]

    @property
    def acts(self) -> bool:
        return any(not isinstance(step, Tell) for step in self.steps)


def writes(step: Step, system: System, read: shells.Reader = files.read) -> Iterator[WriteFile]:
    """The whole files that a step comes to, of those that it would change."""
    texts: dict[str, str] = {}
    if isinstance(step, WriteFile):
        texts = {step.path: step.content}
    elif isinstance(step, EditLine):
        text = read(step.path) or ""
        done = step.new in text.replace("\r\n", "\n")
        edited = files.replace_line(text, step.old, step.new)
        if edited is None and not done:
            raise StepFailed(f"{step.path} no longer has the line {step.old!r}; check again")
        texts = {} if edited is None or (done and step.old in step.new.split("\n")) else {step.path: edited}
    elif isinstance(step, SetVariable) and system.platform != "windows":
        texts = shells.environment_files(system, step, read)
        hooks = {path: line for path, line in startup.hooks(system).items() if files.writable(path)}
        texts |= {path: startup.hooked(path, read(path) or "", line, step.name) for path, line in hooks.items()}
    for path, text in texts.items():
        if text != read(path):
            yield WriteFile(path, text, needs_root(step), touches_driver(step), getattr(step, "mode", 0o644))


def with_driver_parts(fix: Fix) -> Fix:
    """A new driver pushes the old one's libraries out. Which of them is known only later, so the plan names all."""
    if not any(isinstance(step, Packages) and step.driver for step in fix.steps):
        return fix
    from cudadoctor.changes.packages import displacing

    return fix._replace(steps=tuple(displacing(step) if isinstance(step, Packages) else step for step in fix.steps))


def make_plan(title: str, fixes: Sequence[Fix], system: System, driver: bool, look: bool = True) -> Plan:
    """Without `look`, the fixes are another machine's, and this one's files say nothing about them."""
    fixes = [with_driver_parts(fix) if look else fix for fix in fixes]
    withheld = tuple(fix for fix in fixes if not driver and any(map(touches_driver, fix.steps)))
    allowed = tuple(fix for fix in dict.fromkeys(fixes) if fix not in withheld)
    if not look:
        return Plan(title, allowed, withheld)
    changes: dict[str, FileChange] = {}

    def read(path: str) -> str | None:
        real = os.path.realpath(path)
        return next(
            (new.after for known, new in changes.items() if os.path.realpath(known) == real), None
        ) or files.read(path)

    def pending(fix: Fix) -> Iterator[Step]:
        acted = False
        for step in fix.steps:
            if isinstance(step, SetVariable) and system.platform == "windows":
                needed = bool(registry.change(step))
            elif isinstance(step, (WriteFile, EditLine, SetVariable)):
                before = {path: change.after for path, change in changes.items()}
                for write in list(writes(step, system, read)):
                    changes[write.path] = FileChange(files.read(write.path), write.content, write.root)
                needed = before != {path: change.after for path, change in changes.items()}
            elif isinstance(step, Link):
                needed = files.link_target(step.path) != step.target
            else:
                needed = acted or not (isinstance(step, Run) and step.refresh)
            if needed:
                acted = acted or not isinstance(step, Tell)
                yield step

    left = [fix._replace(steps=steps) for fix in allowed if (steps := tuple(pending(fix)))]
    if any(isinstance(step, SetVariable) for fix in allowed for step in fix.steps) and (
        manual := startup.unhooked(system)
    ):
        left.append(Fix("Have new shells read cudadoctor's variables.", tuple(manual)))
    real_changes = {path: change for path, change in changes.items() if change.before != change.after}
    return Plan(title, tuple(left), withheld, real_changes)
