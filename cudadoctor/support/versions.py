"""Versions are tuples of numbers, so that they compare."""

import re

Version = tuple[int, ...]


def version(text: str) -> Version:
    """The first dotted number in the text: (560, 35, 3) in "libcuda.so.560.35.03". Empty when there is none."""
    found = re.search(r"[0-9]{1,9}(?:\.[0-9]{1,9})*", text)
    return tuple(map(int, found[0].split("."))) if found else ()


def dotted(numbers: Version) -> str:
    return ".".join(map(str, numbers))


def release_of(number: int) -> Version:
    """CUDA's own way to write a release: 12080 is 12.8."""
    return (number // 1000, number % 1000 // 10) if number else ()
