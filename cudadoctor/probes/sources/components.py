"""Where apt's sources name the components of Debian's own archive, which keeps NVIDIA's software out of `main`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cudadoctor.facts.system import Line
from cudadoctor.host.machine import Host

ARCHIVE = r"\S*(?:/debian(?:-security)?/?|/debian[\w-]*\.list)(?!\S)"


def debian_components(host: Host) -> Iterator[Line]:
    if not host.exists("/usr/share/keyrings/debian-archive-keyring.gpg"):
        return
    for path in ("/etc/apt/sources.list", *host.glob("/etc/apt/sources.list.d", "*")):
        if path.endswith((".list", ".sources")):
            yield from listed(path, host.peek(path))


def listed(path: str, text: str) -> Iterator[Line]:
    """Other publishers have a /debian folder too, and their suites or components have other names."""
    stanza: list[Line] = []
    for number, written in enumerate([*text.split("\n"), ""], 1):
        line = Line(path, number, written.strip())
        if re.match(rf"deb\s+(\[.*?\]\s*)?{ARCHIVE}\s+[a-z]+(-updates|-security)?\s+[^#]*\bmain\b", line.text):
            yield line
        elif line.text:
            stanza.append(line)
        else:
            fields = "\n".join(field.text for field in stanza)
            if re.search(rf"(?im)^URIs:\s*{ARCHIVE}", fields) and not re.search(r"(?im)^Enabled:\s*no", fields):
                yield from (field for field in stanza if re.match(r"(?i)Components:.*\bmain\b", field.text))
            stanza = []
