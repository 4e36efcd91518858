"""The language in which a log's messages are described.

    some words    the words in this order, whatever their case, spaces, quotes and line breaks
    *             up to 60 characters of one line
    {a|b}         one of the alternatives, which may be empty or hold further braces
    a & b         all of the parts on one line, in any order
    803           a number, not a string: a CUDA error of rules/tables/errors.toml, by its code, name or text

A phrase that ends in a digit is not found in a longer number, unless `*` follows.
Parts are often short, so between their words a log must have a gap, and within a word none: `cdi` is not in "src dir".
Braces and bars in a log are ignored like quotes, so a pattern leaves them out and needs no escapes.
"""

from __future__ import annotations

import re
import string
from functools import cache
from typing import NamedTuple, Union

from cudadoctor.support.tables import table

STRETCH = r"[^\n]{0,60}?"  # what `*` stands for
AND = " & "
MOST_SPELLINGS = 2000
FOLD = bytes.maketrans(string.ascii_uppercase.encode() + b"\\", string.ascii_lowercase.encode() + b"/")
NOISE = b" \t\r\0'\"`:=(){}|"
GAP = re.compile(f"(?:[{re.escape(NOISE.decode())}]|[^\0-\x7f])+")
SIGN = re.compile(r"([{|}])")


class BadPattern(ValueError):
    """A pattern that is not of this language. The message quotes it and says why."""


class Phrase(NamedTuple):
    """One spelling of a pattern without `&`. Of the language's signs it has only `*` left."""

    text: str
    not_before: tuple[str, ...] = ()  # what makes it the start of something else


class AllOf(NamedTuple):
    """Parts that must share a line. Each is given by its spellings, in their `spaced` form."""

    parts: tuple[tuple[str, ...], ...]

    def is_in(self, spaced_line: str) -> bool:
        return all(any(contains(spaced_line, spelling) for spelling in part) for part in self.parts)


Wording = Union[Phrase, AllOf]


def squeeze(text: str) -> bytes:
    """The form in which phrases are compared. The colon between two folders of a search path is kept, as `;`."""
    return text.encode("ascii", "ignore").replace(b":/", b";/").translate(FOLD, NOISE)


def spaced(text: str) -> str:
    """The form in which parts are compared. It has one space wherever `squeeze` leaves something out."""
    return GAP.sub(" ", text).lower().replace("\\", "/")


def contains(line: str, spelling: str) -> bool:
    if "*" not in spelling:
        return spelling in line
    return bool(re.search(STRETCH.join(map(re.escape, spelling.split("*"))), line))


def parse(pattern: str | int) -> list[Wording]:
    """What to search for. A log that has any one of these matches the pattern."""
    if isinstance(pattern, str) and AND in pattern:
        return [parse_hint(pattern)]
    if isinstance(pattern, int):
        return [*error_phrases(pattern)]
    [spellings] = spell_out(pattern)
    return [Phrase(" ".join(spelling.lower().split())) for spelling in spellings]


def parse_hint(pattern: str | int) -> AllOf:
    """A hint is compared as parts are, even if it has only one."""
    if isinstance(pattern, int):
        raise BadPattern(f"{pattern} is an error code, which is too sure a sign for a hint")
    return AllOf(tuple(tuple(map(spaced, spellings)) for spellings in spell_out(pattern)))


def spell_out(pattern: str) -> list[list[str]]:
    """The spellings of each part."""
    if not isinstance(pattern, str):
        raise BadPattern(f"{pattern!r} is neither text nor an error code")
    try:
        parts = [expand(part.strip()) for part in pattern.split(AND)]
    except BadPattern as problem:
        raise BadPattern(f"{pattern!r} {problem}") from None
    if not all(squeeze(spelling).strip(b"*\n") for spellings in parts for spelling in spellings):
        raise BadPattern(f"{pattern!r} would match any line: every alternative and part needs some ASCII text")
    return parts


class OpenBrace(NamedTuple):
    before: list[str]  # the spellings of the text ahead of it
    alternatives: list[str]  # those that are complete


def expand(text: str) -> list[str]:
    """Every choice of alternatives: "{a|b} c" is "a c" and "b c"."""
    first, *rest = SIGN.split(text)
    spellings = [first]
    open_braces: list[OpenBrace] = []
    for sign, following in zip(rest[::2], rest[1::2]):
        if sign == "{":
            open_braces.append(OpenBrace(spellings, []))
            spellings = [following]
        elif open_braces and sign == "|":
            open_braces[-1].alternatives.extend(spellings)
            spellings = [following]
        elif open_braces:
            before, alternatives = open_braces.pop()
            alternatives.extend(spellings)
            if len(before) * len(alternatives) > MOST_SPELLINGS:
                raise BadPattern(f"has more than {MOST_SPELLINGS} spellings: use * for some of its braces")
            spellings = [start + choice + following for start in before for choice in alternatives]
        elif sign == "}":
            raise BadPattern("has a } that no { opens")
        elif spellings[0][-1:].strip() and following[:1].strip():
            raise BadPattern("has a | outside braces: write alternatives as {a|b}, and parts of one line as a & b")
        else:  # beside a space, a bar is the border of a table
            spellings = [f"{start} {following}" for start in spellings]
    if open_braces:
        raise BadPattern("has a { that no } closes before the end or the next &")
    return spellings


@cache
def code_forms() -> list[str]:
    return [spelling for form in table("errors")["forms"] for spelling in expand(form)]


def error_phrases(code: int) -> list[Phrase]:
    """Every way to say a CUDA error: by number, by name and by text."""
    phrases = [Phrase(form.replace("CODE", str(code))) for form in code_forms()]
    for row in table("errors")["error"]:
        if row["code"] != code:
            continue
        phrases += [Phrase(name.lower(), tuple(row.get("not_before", ()))) for name in row["names"]]
        text = row["text"].lower()
        phrases.append(Phrase(f"cuda error {text}" if row.get("vague") else text))
    return phrases
