"""Turns Facts into a Report: runs the rules, silences consequences, and gives the verdict."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, cast

from cudadoctor.engine.summary import abilities_present
from cudadoctor.errors import Unanswered
from cudadoctor.facts import Facts
from cudadoctor.facts.wants import ABILITIES
from cudadoctor.rule import BUILD, RUN, SEVERITIES, Finding, Rule, warning
from cudadoctor.steps import advice

UNKNOWN = "check.unknown"
AT_STAKE = {  # what cannot be vouched for while an area is unknown
    "system": ABILITIES,
    "hardware": RUN,
    "loader": RUN,
    "cuda": RUN,
    "kernel": RUN,
    "toolchain": BUILD,
    "nsight": ("nsight",),
    "python": ("python",),
    "project": ("cutlass",),
    "trials": ABILITIES,
}


class Report(NamedTuple):
    facts: Facts
    findings: tuple[Finding, ...]  # errors first, and causes before what may follow from them
    can: dict[str, bool | None]  # None is unknown

    @property
    def counted(self) -> list[Finding]:
        """The findings that decide the status: with `need`, only those that bear on those abilities."""
        need = set(self.facts.wants.need)
        return [f for f in self.findings if not need or not f.abilities or need.intersection(f.abilities)]

    @property
    def status(self) -> str:
        """error, warning or ok."""
        severities = {found.severity for found in self.counted}
        return next((severity for severity in ("error", "warning") if severity in severities), "ok")

    @property
    def ok(self) -> bool:
        return self.status != "error"

    def __repr__(self) -> str:
        from cudadoctor.reports.notebook import plain

        return plain(self)

    def _repr_html_(self) -> str:
        """How Jupyter and Colab show it."""
        from cudadoctor.reports.notebook import render

        return render(self)


class Known:
    """Facts whose unknown areas cannot be read, so that no rule mistakes unknown for absent."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts

    def __getattr__(self, area: str) -> Any:
        if area in self.facts.unknown:
            raise Unanswered(self.facts.unknown[area])
        return getattr(self.facts, area)


def findings_of(facts: Facts, rules: Mapping[str, Rule]) -> Iterator[Finding]:
    known = cast(Facts, Known(facts)) if facts.unknown else facts
    unsettled: set[str] = set()  # the rules that did not pass
    for rule in rules.values():
        if unsettled.intersection(rule.after):
            unsettled.add(rule.id)
            continue
        try:
            found = rule.judge(known)
            if found:
                yield found._replace(rule=found.rule or rule.id, abilities=found.abilities or rule.abilities)
            if found and found.stops:
                unsettled.add(rule.id)
        except Unanswered:
            unsettled.add(rule.id)
        except Exception as failure:  # a site's rule, or a defect: either way the other rules still count
            unsettled.add(rule.id)
            yield unanswered(f"The rule {rule.id} failed", repr(failure), rule.abilities, "Tell the rule's author.")
    for area, reason in facts.unknown.items():
        step = "Look into that, or allow more time with --timeout, and check again."
        yield unanswered(f"The {area} check got no answer", reason, AT_STAKE.get(area, ()), step)


def unanswered(what: str, reason: str, abilities: tuple[str, ...], step: str) -> Finding:
    found = warning(f"{what}, so a fault there would go unseen.", reason, fix=advice(step))
    return found._replace(rule=UNKNOWN, abilities=abilities)


def diagnose(facts: Facts, rules: Mapping[str, Rule]) -> Report:
    found = list(findings_of(facts, rules))
    need = set(facts.wants.need)

    def can(ability: str) -> bool | None:
        bearing = [f for f in found if ability in f.abilities]
        if any(f.stops for f in bearing):
            return False
        return None if any(f.rule == UNKNOWN for f in bearing) else True

    able = {ability: can(ability) for ability in ABILITIES if ability in need or ability in abilities_present(facts)}
    useless = able["build"] is False and able["run"] is False
    if useless and not need and not any(f.severity == "error" for f in found):
        need = {"build", "run"}
    weighed = [
        f._replace(severity="error") if (f.stops or f.rule == UNKNOWN) and need.intersection(f.abilities) else f
        for f in found
        if f.rule not in facts.wants.ignore
    ]
    return Report(facts, tuple(sorted(weighed, key=lambda f: (SEVERITIES.index(f.severity), not f.stops))), able)
