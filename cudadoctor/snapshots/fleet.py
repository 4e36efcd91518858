"""Sorts snapshots into groups of machines that are alike. Only one is in memory at a time."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from cudadoctor.errors import BadInput
from cudadoctor.facts.wants import Wants
from cudadoctor.rule import Rule
from cudadoctor.snapshots.fingerprint import fingerprint
from cudadoctor.snapshots.storage import load, replay

WORST_FIRST = ("error", "warning", "ok")


class Group(NamedTuple):
    """Machines with the same traits and findings."""

    files: list[str]
    status: str
    findings: dict[str, str]  # the severity of each error and warning, by rule
    traits: dict[str, str]


class Difference(NamedTuple):
    what: str
    usual: str
    here: str


class Fleet(NamedTuple):
    groups: list[Group]  # the usual machine first, then the others, the worst first
    damaged: dict[str, str]  # the reason, by file

    @property
    def size(self) -> int:
        return sum(len(group.files) for group in self.groups)

    def differences(self, group: Group) -> list[Difference]:
        usual, here = self.groups[0].traits, group.traits
        both = (Difference(name, usual.get(name, "none"), here.get(name, "none")) for name in usual | here)
        return [difference for difference in both if difference.usual != difference.here]

    def findings(self) -> dict[str, int]:
        """How many machines have each rule's finding, the commonest first."""
        counts: Counter[str] = Counter()
        for group in self.groups:
            counts.update(dict.fromkeys(group.findings, len(group.files)))
        return dict(counts.most_common())


def files_in(paths: Iterable[str]) -> Iterator[str]:
    """A folder stands for its .json files, since PowerShell expands no wildcards and a command line has a limit."""
    for path in paths:
        try:
            names = sorted(name for name in os.listdir(path) if name.lower().endswith(".json") and name[0] != ".")
        except OSError:
            yield path
            continue
        if not names:
            raise BadInput(f"the folder {path} holds no .json file")
        yield from (os.path.join(path, name) for name in names)


def gather(paths: Iterable[str], rules: Mapping[str, Rule], wants: Callable[[Wants], Wants]) -> Fleet:
    """`wants` turns each snapshot's own into those that it is judged by."""
    groups: dict[object, Group] = {}
    damaged: dict[str, str] = {}
    for path in files_in(paths):
        try:
            facts = load(path)
            report = replay(path, facts._replace(wants=wants(facts.wants)), rules)
        except BadInput as problem:
            damaged[path] = str(problem)
            continue
        decisive = [*report.counted, *report.ignored_but_needed]
        found: dict[str, str] = {one.rule: one.severity for one in decisive if one.severity != "info"}
        group = Group([], report.status, found, shared(fingerprint(report)))
        key = *sorted(found.items()), *(part for item in sorted(group.traits.items()) for part in item)
        groups.setdefault(key, group).files.append(path)
    usual = max(groups.values(), key=lambda group: (len(group.files), WORST_FIRST.index(group.status)), default=None)
    order = sorted(groups.values(), key=lambda g: (g is not usual, WORST_FIRST.index(g.status), -len(g.files)))
    return Fleet(order, damaged)


def shared(texts: Mapping[str, str]) -> dict[str, str]:
    """Machines that differ still have most of their traits in common, and one copy of each will do."""
    return {sys.intern(name): sys.intern(text) for name, text in texts.items()}
