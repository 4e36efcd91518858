"""A site's own rules. Whatever is wrong with one becomes a finding, and the others still run."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, wraps

from cudadoctor.engine.loading import modules_of, rules_in
from cudadoctor.engine.verdict import unanswered
from cudadoctor.errors import BadInput
from cudadoctor.facts import Facts
from cudadoctor.rule import SEVERITIES, Finding, Rule
from cudadoctor.steps import KINDS, Fix


def with_site_rules(built_in: Mapping[str, Rule], folders: Iterable[str]) -> dict[str, Rule]:
    """A site's rule with the id of a built-in one takes its place."""
    own = {rule.id: rule for folder in folders for rule in load_folder(os.path.abspath(folder))}
    rules = {**built_in, **own}
    for rule in own.values():
        if fault := disorder(rule, rules):
            rules[rule.id] = failed(rule.id, f"The rule {rule.id} cannot run", fault)
    return rules


@cache
def load_folder(folder: str) -> tuple[Rule, ...]:
    try:
        os.listdir(folder)
    except OSError as failure:
        raise BadInput(f"--rules takes a folder of Python files, and {folder} is none: {failure.strerror}") from None
    sys.dont_write_bytecode = True  # `check` writes nothing
    return tuple(rule for module in modules_of(folder) for rule in load_module(folder, module))


def load_module(folder: str, module: str) -> Iterator[Rule]:
    name = module.partition(".")[2]
    try:
        yield from map(guarded, rules_in(module))
    except (Exception, SystemExit) as failure:
        frames = [frame for frame in traceback.extract_tb(failure.__traceback__) if frame.filename.startswith(folder)]
        place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else folder
        reason = f"{place}: {type(failure).__name__}: {failure}"
        yield failed(f"site.unloaded-{name}", f"The rules in {name}.py did not load", reason)


def failed(id: str, what: str, reason: str) -> Rule:
    """Stands in for what cannot run, and says so."""
    return Rule(id, lambda _: unanswered(what, reason, (), "Tell the rule's author."), (), (), (), (), ())


def guarded(rule: Rule) -> Rule:
    """The engine reports a rule that raises. This makes one raise that exits, or returns what no report can show."""

    @wraps(rule.judge)
    def judge(facts: Facts) -> Finding | None:
        try:
            found = rule.judge(facts)
        except SystemExit as failure:
            raise RuntimeError(f"it called sys.exit({failure.code!r})") from None
        if found is None:
            return None
        if not isinstance(found, Finding) or found.severity not in SEVERITIES or not isinstance(found.message, str):
            raise TypeError(f"it returned {found!r}, not error(...), warning(...), info(...) or None")
        if found.fix and not (isinstance(found.fix, Fix) and all(type(step) in KINDS for step in found.fix.steps)):
            raise TypeError(f"its fix is {found.fix!r}, not fix(summary, steps...) or advice(text)")
        return found

    for name, value in ("abilities", rule.abilities), ("after", rule.after), ("says", rule.says):
        if isinstance(value, str):
            raise TypeError(f"{name} of {rule.id} must be a tuple, such as ({value!r},)")
    return rule._replace(judge=judge)


def disorder(rule: Rule, rules: Mapping[str, Rule]) -> str:
    """Why the rule can have no place after its prerequisites."""
    for id in rule.after:
        if id not in rules:
            return f"it comes after {id}, which is no rule"
    earlier = list(rule.after)
    for id in earlier:
        if id == rule.id:
            return "it comes after a rule that waits for it"
        earlier += [deeper for deeper in rules[id].after if deeper in rules and deeper not in earlier]
    return ""
