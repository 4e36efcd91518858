"""Finds a project's cudadoctor.toml. Most folders have none, so whatever reads one is imported only then."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from contextlib import suppress

from cudadoctor.errors import BadInput, Unanswered
from cudadoctor.facts.wants import Wants
from cudadoctor.host.machine import Host
from cudadoctor.support.text import decode

SIZE_LIMIT = 1 << 20


def project_wants(host: Host, rule_ids: Callable[[], Collection[str]]) -> Wants:
    """What the nearest cudadoctor.toml, or [tool.cudadoctor] in a pyproject.toml, asks for."""
    folder, below = host.cwd, ""
    while folder != below:
        for path in os.path.join(folder, "cudadoctor.toml"), os.path.join(folder, "pyproject.toml"):
            if (text := text_of(host, path)) is not None:
                from cudadoctor.probes.config_keys import read

                if wants := read(path, text, rule_ids):
                    return wants
        folder, below = os.path.dirname(folder), folder
    return Wants()


def text_of(host: Host, path: str) -> str | None:
    """None for a file that says nothing to us. A pyproject.toml is other tools' file too, so it may be unreadable."""
    if not host.exists(path):
        return None
    if path.endswith("pyproject.toml"):
        with suppress(Unanswered):
            if "cudadoctor" in (text := decode(host.read_bytes(path, SIZE_LIMIT))):
                return text
        return None
    try:
        data = host.read_bytes(path, SIZE_LIMIT + 1)
    except Unanswered as failure:
        raise BadInput(str(failure)) from None
    if len(data) > SIZE_LIMIT:
        raise BadInput(f"{path} is larger than {SIZE_LIMIT >> 20} MB, the limit for a project's needs")
    return decode(data)
