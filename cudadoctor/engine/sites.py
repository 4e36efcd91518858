"""A site's own rules. Whatever is wrong with one becomes a finding, and the others still run."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, wraps
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

from cudadoctor.engine.modules import package_for, rules_in
from cudadoctor.engine.outcomes import unanswered
from cudadoctor.errors import BadInput
from cudadoctor.facts import Facts
from cudadoctor.facts.wants import ABILITIES, Ability
from cudadoctor.rule import SEVERITIES, Finding, Rule
from cudadoctor.steps import KINDS, Fix
from cudadoctor.support.tables import modules_in

T = TypeVar("T")


def with_site_rules(built_in: Mapping[str, Rule], folders: Iterable[str]) -> dict[str, Rule]:
    """A site's rule with the id of a built-in one takes its place."""
    own = {rule.id: rule for folder in folders for rule in load_folder(os.path.abspath(folder))}
    rules = {**built_in, **own}

    def disable(id: str, reason: str) -> None:
        rules[id] = stand_in(id, f"The rule {id} cannot run", reason, rules[id].abilities)

    for rule in own.values():
        if absent := [id for id in rule.after if id not in rules]:
            disable(rule.id, f"it comes after {absent[0]}, which is no rule")
    while cycle := find_cycle(rules):
        disable(next(id for id in cycle if id in own), f"its `after` list forms a cycle: {', '.join(cycle)}")
    return rules


def find_cycle(rules: Mapping[str, Rule]) -> list[str]:
    try:
        TopologicalSorter({id: rule.after for id, rule in rules.items()}).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []


@cache
def load_folder(folder: str) -> tuple[Rule, ...]:
    try:
        os.listdir(folder)
    except OSError as failure:
        raise BadInput(f"--rules takes a folder of Python files, and {folder} is none: {failure.strerror}") from None
    sys.dont_write_bytecode = True  # `check` writes nothing
    package = package_for(folder)
    names = [name for name, is_package in modules_in(folder) if not is_package]
    return tuple(rule for name in names for rule in load_module(folder, package, name))


def load_module(folder: str, package: str, name: str) -> Iterator[Rule]:
    try:
        yield from map(guarded, rules_in(f"{package}.{name}"))
    except (Exception, SystemExit) as failure:
        frames = [frame for frame in traceback.extract_tb(failure.__traceback__) if frame.filename.startswith(folder)]
        place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else folder
        reason = f"{place}: {type(failure).__name__}: {failure}"
        # Nothing tells which abilities its rules were about, so none can be vouched for.
        yield stand_in(f"site.unloaded-{name}", f"The rules in {name}.py did not load", reason, ABILITIES)


def stand_in(id: str, what: str, reason: str, abilities: tuple[Ability, ...]) -> Rule:
    """Takes the place of what cannot run, and says so."""
    return Rule(id, lambda _: unanswered(what, reason), abilities)


def guarded(rule: Rule) -> Rule:
    """The engine reports a rule that raises. This makes one raise that exits, or returns what no report can show."""
    for name, value in ("abilities", rule.abilities), ("after", rule.after), ("says", rule.says):
        if isinstance(value, str):
            raise TypeError(f"{name} of {rule.id} must be a tuple, such as ({value!r},)")
    for ability in rule.abilities:
        if ability not in ABILITIES:
            raise ValueError(f"{rule.id} names the ability {ability!r}, which is none of {', '.join(ABILITIES)}")

    @wraps(rule.judge)
    def judge(facts: Facts) -> Finding | None:
        found = without_exit(lambda: rule.judge(facts))
        return None if found is None else checked_finding(found)

    return rule._replace(judge=judge)


def without_exit(function: Callable[[], T]) -> T:
    try:
        return function()
    except SystemExit as failure:
        raise RuntimeError(f"it called sys.exit({failure.code!r})") from None


def checked_finding(found: object) -> Finding:
    if not isinstance(found, Finding) or found.severity not in SEVERITIES or not isinstance(found.message, str):
        raise TypeError(f"it returned {found!r}, not error(...), warning(...), info(...) or None")
    if not found.remedy:
        return found
    return found._replace(remedy=lambda: checked_fix(without_exit(lambda: found.fix)))


def checked_fix(fix: object) -> Fix:
    if not isinstance(fix, Fix) or not all(type(step) in KINDS for step in fix.steps):
        raise TypeError(f"its fix is {fix!r}, not fix(summary, steps...) or advice(text)")
    return fix
