"""What a log can mean: the rules that its text points to, likeliest first."""

from __future__ import annotations

import io
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple, TextIO

from cudadoctor.engine.loading import load_rules
from cudadoctor.engine.scanner import COLOUR, LONGEST_LINE, Match, scan, squeeze
from cudadoctor.rule import Rule
from cudadoctor.support.tables import table

CHUNK = 1 << 20
TAIL = 1 << 16
COMPLAINT = re.compile(
    r"error|fail|fatal|cannot|can't|could ?n[o']t|unable|\bnot\b|\bno\b|missing|mismatch|conflict|denied|deny-list"
    r"|unsupported|incompatible|invalid|time[d ]*out|removed|too old|insufficient|reject|undefined|exception"
)


class Tail:
    """A log's chunks. Once they are read it has the end of the log, where the reason for a failure stands."""

    def __init__(self, log: TextIO) -> None:
        self.log, self.text, self.last_line = log, "", 1

    def __iter__(self) -> Iterator[str]:
        while chunk := self.log.read(CHUNK):
            self.text, self.last_line = (self.text + chunk[-TAIL:])[-TAIL:], self.last_line + chunk.count("\n")
            yield chunk


class Cause(NamedTuple):
    rule: Rule
    match: Match  # the line that speaks for it most


class Reading(NamedTuple):
    causes: list[Cause]
    harmless: list[tuple[Match, str]]  # with the reason
    guessed: bool = False  # no phrase was known, and the causes rest on single words


def spellings(sign: str | int) -> Iterator[str]:
    """A phrase, or every way to say an error code: by number, by name and by text."""
    if isinstance(sign, str):
        yield sign
        return
    errors = table("errors")
    yield from (form.format(sign) for form in errors["forms"])
    for row in (row for row in errors["error"] if row["code"] == sign):
        yield from (name.lower() for name in row["names"])
        yield "cuda error " * row.get("vague", False) + row["text"].lower()


def says_more(one: Match, other: Match) -> bool:
    """ "/bin/nvcc: not found" says more than "nvcc: not found", and has other causes."""
    longer, shorter = squeeze(one.phrase), squeeze(other.phrase)
    return one.number == other.number and longer != shorter and longer.endswith(shorter)


def guesses(tail: Tail, rules: Collection[Rule]) -> Iterator[Cause]:
    """The rules whose hints stand in a line that complains. A hint of more words counts for more."""
    lines = COLOUR.sub("", tail.text).split("\n")
    numbered = enumerate((line[:LONGEST_LINE].strip() for line in lines), tail.last_line - len(lines) + 1)
    complaints = [(number, line, line.lower()) for number, line in numbered if COMPLAINT.search(line.lower())]
    hints = sorted(((hint, rule) for rule in rules for hint in rule.hints), key=lambda pair: -len(pair[0].split()))
    found: dict[Rule, Match] = {}
    for hint, rule in hints:
        terms = [term.replace("~", " ").split("|") for term in hint.split()]
        for number, line, lowered in complaints:
            if all(any(word in lowered for word in term) for term in terms):
                found.setdefault(rule, Match(hint, number, line))
    return (Cause(*pair) for pair in found.items())


def read(log: TextIO, rules: Collection[Rule]) -> Reading:
    pointers: dict[str, dict[Rule, int]] = defaultdict(dict)
    for rule in rules:
        for strength, signs in (1, rule.may_say), (2, rule.says):
            for phrase in (phrase for sign in signs for phrase in spellings(sign)):
                pointers[phrase][rule] = strength
    meanings = {phrase: row["means"] for row in table("harmless")["message"] for phrase in row["says"]}
    tail = Tail(log)
    matches = sorted(scan(tail, pointers, meanings), key=lambda match: match.number)
    if not matches:
        return Reading(list(guesses(tail, rules)), [], guessed=True)

    # A phrase that few rules share says more than one that many do, and more phrases only break ties.
    votes: dict[Rule, list[tuple[float, Match]]] = defaultdict(list)
    for match in (match for match in matches if not any(says_more(other, match) for other in matches)):
        for rule, strength in pointers.get(match.phrase, {}).items():
            votes[rule].append((strength / len(pointers[match.phrase]), match))
    best = {rule: max(cast, key=lambda vote: vote[0]) for rule, cast in votes.items()}
    ranked = sorted(votes, key=lambda rule: -best[rule][0] - sum(weight for weight, _ in votes[rule]) / 10)
    harmless = {meanings[match.phrase]: match for match in reversed(matches) if match.phrase in meanings}
    return Reading([Cause(rule, best[rule][1]) for rule in ranked], [(match, why) for why, match in harmless.items()])


def likeliest(text: str) -> Rule | None:
    reading = read(io.StringIO(text), load_rules().values())
    return next((cause.rule for cause in reading.causes if not reading.guessed), None)
