"""Finds a project's cudadoctor.toml. Most folders have none, so whatever reads one is imported only then."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator

from cudadoctor.errors import BadInput, Unanswered
from cudadoctor.facts.wants import ForeignFile, Wants
from cudadoctor.host.machine import Host
from cudadoctor.probes.ownership import foreign
from cudadoctor.support.text import decode

SIZE_LIMIT = 1 << 20
OWN_NAME, SHARED_NAME = "cudadoctor.toml", "pyproject.toml"

RuleIds = Callable[[], Collection[str]]


def project_wants(host: Host, rule_ids: RuleIds) -> Wants:
    """What the nearest trusted cudadoctor.toml, or [tool.cudadoctor] in a pyproject.toml, asks for."""
    passed_over: list[ForeignFile] = []
    for path in candidates(host):
        if stranger := foreign(host, path):
            passed_over.append(stranger)
        elif wants := read(host, path, rule_ids):
            return wants._replace(foreign=tuple(passed_over))
    return Wants(foreign=tuple(passed_over))


def named_wants(host: Host, given: str, rule_ids: RuleIds) -> Wants:
    """What the file of --config asks for, whoever owns it."""
    path = os.path.normpath(os.path.join(host.cwd, given))
    if given == os.devnull:
        return Wants()
    if not host.exists(path):
        raise BadInput(f"--config {given}: there is no such file")
    wants = read(host, path, rule_ids)
    if not wants:
        raise BadInput(f"--config {given}: it has no [tool.cudadoctor] table")
    return wants


def candidates(host: Host) -> Iterator[str]:
    folder, below = host.cwd, ""
    while folder != below:
        if host.exists(own := os.path.join(folder, OWN_NAME)):
            yield own
        if host.exists(shared := os.path.join(folder, SHARED_NAME)) and has_our_table(host, shared):
            yield shared
        folder, below = os.path.dirname(folder), folder


def has_our_table(host: Host, path: str) -> bool:
    """A pyproject.toml is other tools' file too, so it may be unreadable or broken without being our concern."""
    try:
        text = decode(host.read_bytes(path, SIZE_LIMIT))
    except Unanswered:
        return False
    if "cudadoctor" not in text:
        return False
    from cudadoctor.probes.config_keys import addresses_us

    return addresses_us(text)


def read(host: Host, path: str, rule_ids: RuleIds) -> Wants | None:
    from cudadoctor.probes.config_keys import parse

    return parse(path, decode(host.read_input(path, SIZE_LIMIT, "a project's needs")), rule_ids)
