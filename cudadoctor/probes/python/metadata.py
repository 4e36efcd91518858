"""The ways in which frameworks write down what they were built for."""

from __future__ import annotations

import re

from cudadoctor.support.versions import Version


def assigned(source: str, name: str) -> str:
    """The text that a generated module gives a variable, with or without an annotation."""
    found = re.search(rf"""^{name}(?:: *[^=\n]+)? *= *["']([^"'\n]*)""", source, re.M)
    return found[1] if found else ""


def cuda_tag(number: str) -> Version:
    """The release in a local version: 12.8 in 2.8.0+cu128."""
    found = re.search(r"\+cu(?:da)?([0-9]{1,2}?)([0-9])(?![0-9])", number)
    return (int(found[1]), int(found[2])) if found else ()


def listed_targets(text: str, kind: str) -> tuple[int, ...]:
    """The numbers in words such as sm_86, for the kind "sm"."""
    return tuple(sorted({int(number) for number in re.findall(rf"{kind}_([0-9]{{2,3}})", text)}))
