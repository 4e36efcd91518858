"""Finds hundreds of phrases in a log of any size, however it was wrapped, coloured or quoted.

Text and phrases are both squeezed: lower-cased, and stripped of spaces, quotes and the punctuation that tools
disagree on. Searching for each phrase in turn would be too slow, so a chunk is first cut into words of a few
bytes, and a phrase is searched for only if the chunk holds the words that it would leave behind.
"""

from __future__ import annotations

import re
import string
from collections.abc import Collection, Iterable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

OVERLAP = 1 << 10
STRETCH = rb"[^\n]{0,60}?"  # what `*` stands for
FEW = 30  # so many searches cost as much as a second sieve
LONGEST_LINE = 400
COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
FOLD = bytes.maketrans(string.ascii_uppercase.encode() + b"\\", string.ascii_lowercase.encode() + b"/")
NOISE = b" \t\r\0'\"`:=()|"


class Match(NamedTuple):
    phrase: str
    number: int  # of the line
    line: str


def squeeze(text: str) -> bytes:
    """The colon between two folders of a search path is kept, as a semicolon."""
    return text.encode("ascii", "ignore").replace(b":/", b";/").translate(FOLD, NOISE)


def words(data: bytes, size: int, start: int = 0) -> memoryview:
    """The data's whole words from a start on, as numbers."""
    rest = memoryview(data)[start:]
    whole = rest[: len(rest) // size * size]
    return whole.cast("I") if size == 4 else whole.cast("Q")


class Sieve:
    """Rules phrases out by words of one size. Wherever a piece lies, one of its sets of words is seen whole."""

    def __init__(self, phrases: Iterable[Phrase], size: int) -> None:
        self.size = size
        self.traces = {
            phrase: [[set(words(piece, size, start)) for start in range(size)] for piece in phrase.pieces]
            for phrase in phrases
        }
        self.vocabulary = {word for pieces in self.traces.values() for sets in pieces for one in sets for word in one}

    def sift(self, phrases: Iterable[Phrase], data: bytes) -> list[Phrase]:
        seen = self.vocabulary.intersection(words(data, self.size)).issuperset
        return [phrase for phrase in phrases if all(any(map(seen, sets)) for sets in self.traces[phrase])]


class Phrase:
    def __init__(self, text: str) -> None:
        self.text = text
        self.pieces = [squeeze(piece) for piece in text.split("*")]
        # many phrases differ only in a code's number, and one search for the rest rules them all out
        self.needles = [self.pieces[0].rstrip(b"0123456789"), *self.pieces]

    @cached_property
    def pattern(self) -> re.Pattern[bytes]:
        """A line may break anywhere in a piece, but not in a stretch, which would join unrelated lines."""
        parts = [rb"\n*".join(re.escape(bytes([letter])) for letter in piece) for piece in self.pieces]
        if len(parts) > 1:  # such a phrase can fail in every chunk, and a plain start makes that quick
            parts[0] = re.escape(self.pieces[0])
        # a code's number must end there, and so must its name: cudaErrorInvalidDevice starts other names
        ending = rb"(?!\d)" if self.text[-1].isdigit() else rb"(?!_?function|_?pointer)" * self.text.endswith("device")
        return re.compile((STRETCH + rb"\n*").join(parts) + ending)


def scan(chunks: Iterable[str], phrases: Collection[str], masks: Collection[str] = ()) -> Iterator[Match]:
    """The first match of each phrase and each mask. What a mask covers matches no phrase."""
    sought = [Phrase(text) for text in (*masks, *phrases)]
    coarse, fine = Sieve(sought, 4), cache(lambda: Sieve(sought, 8))
    reported: set[str] = set()
    text, first_line = "", 1
    for chunk in chunks:
        first_line += text.count("\n", 0, -OVERLAP)
        text = text[-OVERLAP:] + chunk
        text = COLOUR.sub("", text) if "\x1b" in text else text
        squeezed = squeeze(text)
        unwrapped = squeezed.replace(b"\n", b"")
        left = coarse.sift((one for one in sought if one.text not in reported or one.text in masks), unwrapped)
        left = fine().sift(left, unwrapped) if len(left) > FEW else left
        holds = cache(unwrapped.__contains__)
        for phrase in left:
            found = all(map(holds, phrase.needles)) and phrase.pattern.search(squeezed)
            if found and phrase.text not in reported:
                reported.add(phrase.text)
                index = squeezed.count(b"\n", 0, found.start())
                column = found.start() - squeezed.rfind(b"\n", 0, found.start()) - 1
                yield Match(phrase.text, first_line + index, excerpt(text.split("\n", index + 1)[index], column))
            if found and phrase.text in masks:
                squeezed = phrase.pattern.sub(lambda covered: re.sub(rb".", b"~", covered[0]), squeezed)


def excerpt(line: str, column: int) -> str:
    """A line, or of a very long one the part around a column of its squeezed form."""
    if len(line) <= LONGEST_LINE:
        return line.strip()
    start, step = 0, LONGEST_LINE // 4
    while (column := column - len(squeeze(line[start : start + step]))) >= 0:
        start += step
    return "..." * bool(start) + line[start : start + LONGEST_LINE].strip() + "..."
