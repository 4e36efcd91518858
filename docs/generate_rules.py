"""Prints the rule reference: python docs/generate_rules.py > docs/rules.md"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from cudadoctor.engine.loading import load_rules

INTRODUCTION = """\
# Rules

Generated from `rules/` by `docs/generate_rules.py`. `cudadoctor explain RULE` prints the same page.

One more id has no rule behind it. `check.unknown` says that a probe hung, crashed, was denied or made no sense, and
gives the reason. It is a warning, and an error when it leaves a needed ability unknown.
"""


def lines() -> Iterator[str]:
    yield INTRODUCTION
    rules = sorted(load_rules().values(), key=lambda rule: rule.id)
    for subject, group in groupby(rules, lambda rule: rule.id.partition(".")[0]):
        yield f"## {subject}\n"
        for rule in group:
            yield f"**`{rule.id}`: {rule.page[0]}** {' '.join(rule.page[1:])}\n"


if __name__ == "__main__":
    print("\n".join(lines()), end="")
