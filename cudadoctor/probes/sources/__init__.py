"""NVIDIA's apt sources, and the descriptions of the GPUs that container engines read."""

from __future__ import annotations

import binascii
import re
from collections.abc import Iterator

from cudadoctor.errors import Unanswered
from cudadoctor.facts.system import AptSource, CdiSpec, Line, Sources
from cudadoctor.host.machine import Host
from cudadoctor.probes.sources.components import components

NVIDIA_URL = r"https?://(?:developer\.download\.nvidia\.(?:com|cn)|nvidia\.github\.io)/\S+"
RETIRED_KEY = bytes.fromhex("F60F4B3D7FA2AF80")
ROTATED_KEY = bytes.fromhex("A4B469963BF863CC")  # replaced it in 2022
SIGNED_WITH_IT = r"/cuda/repos/(ubuntu(1[68]|2[024])04|debian12|wsl-ubuntu)/"


def probe(host: Host) -> Sources:
    files = ["/etc/apt/sources.list", *host.glob("/etc/apt/sources.list.d", "*.list")]
    apt = [source for path in files for source in one_line_sources(path, host.peek(path))]
    for path in host.glob("/etc/apt/sources.list.d", "*.sources"):
        apt += stanza_sources(path, host.peek(path))
    specs = [path for folder in ("/etc/cdi", "/var/run/cdi") for path in host.glob(folder, "*")]
    cdi = [cdi_spec(host, path, text) for path in specs if "nvidia.com/gpu" in (text := host.peek(path))]
    apt = [source._replace(has_key=has_key(host, source)) for source in apt]
    return Sources(tuple(apt), tuple(cdi), tuple(components(host)))


def one_line_sources(path: str, text: str) -> Iterator[AptSource]:
    for number, line in enumerate(text.split("\n"), 1):
        if found := re.match(rf"\s*deb\s+(?:\[(.*?)\]\s*)?({NVIDIA_URL})", line):
            keyring = re.search(r"signed-by=(\S+)", found[1] or "")
            yield AptSource(Line(path, number, line.strip()), found[2].rstrip("/"), keyring[1] if keyring else "")


def stanza_sources(path: str, text: str) -> Iterator[AptSource]:
    fields: dict[str, Line] = {}
    for number, line in enumerate([*text.split("\n"), ""], 1):
        if line.strip():
            fields[line.partition(":")[0].lower()] = Line(path, number, line.strip())
            continue
        values = {name: field.text.partition(":")[2].strip() for name, field in fields.items()}
        if values.get("enabled", "").lower() != "no":
            for url in re.findall(NVIDIA_URL, values.get("uris", "")):
                keyring = values["signed-by"] or "(inline key)" if "signed-by" in values else ""
                yield AptSource(fields["uris"], url.rstrip("/"), keyring)
        fields = {}


def has_key(host: Host, source: AptSource) -> bool:
    if source.signed_by and not source.signed_by.startswith("/"):
        return True
    keyrings = source.signed_by.split(",") if source.signed_by else []
    if not all(map(host.exists, keyrings)):
        return False
    if not re.search(SIGNED_WITH_IT, source.url):
        return True
    keyrings = keyrings or ["/etc/apt/trusted.gpg", *host.glob("/etc/apt/trusted.gpg.d", "*")]
    try:
        keys = b"".join(dearmoured(host.read_bytes(path)) for path in keyrings)
    except (Unanswered, binascii.Error):
        return True
    # a keyring that was named for the source may hold a later key than any that is known here
    return ROTATED_KEY in keys or (bool(source.signed_by) and RETIRED_KEY not in keys)


def dearmoured(keyring: bytes) -> bytes:
    blocks = re.findall(rb"\n\r?\n([A-Za-z0-9+/\r\n]+)", keyring) if b"-----BEGIN PGP" in keyring else []
    return keyring + b"".join(binascii.a2b_base64(block + b"==") for block in blocks)


def cdi_spec(host: Host, path: str, text: str) -> CdiSpec:
    named = re.findall(r'hostPath"?:\s*"?(/(?!dev/)[^\s",]+)', text)
    return CdiSpec(path, tuple(file for file in dict.fromkeys(named) if not host.exists(file)))
