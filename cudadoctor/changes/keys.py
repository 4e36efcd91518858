"""Checks an OpenPGP key file against a fingerprint. Minimal systems have no gpg to ask."""

from __future__ import annotations

import binascii
import hashlib
import re
from collections.abc import Iterator

from cudadoctor.errors import StepFailed
from cudadoctor.host import files
from cudadoctor.steps import CheckKey

ARMOUR = re.compile(
    r"-----BEGIN PGP PUBLIC KEY BLOCK-----\n(?:[\w-]+: .*\n)*\n([A-Za-z0-9+/\n]+={0,2})\s*(?:=\S{4}\s*)?"
    r"-----END PGP PUBLIC KEY BLOCK-----"
)
PRIMARY_KEYS = (5, 6)  # packet tags


def packets(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Tags and bodies, in both header formats of RFC 4880."""
    at = 0
    while at < len(data):
        head, first = data[at], data[at + 1]
        if head < 0x80 or (head & 0x43) == 3 or (head & 0x40 and 224 <= first < 255):
            raise ValueError("no key has such a packet")
        if not head & 0x40:
            tag, start = head >> 2 & 15, at + 1 + (1 << (head & 3))
            size = int.from_bytes(data[at + 1 : start], "big")
        elif first < 192:
            tag, start, size = head & 63, at + 2, first
        elif first < 224:
            tag, start, size = head & 63, at + 3, (first - 192 << 8) + data[at + 2] + 192
        else:
            tag, start, size = head & 63, at + 6, int.from_bytes(data[at + 2 : at + 6], "big")
        at = start + size
        if at > len(data):
            raise ValueError("the packet is cut short")
        yield tag, data[start:at]


def fingerprints(text: str) -> list[str]:
    """Of every primary key. Nothing when the text holds anything else, which apt or rpm might read differently."""
    text = text.replace("\r\n", "\n")
    if ARMOUR.sub("", text).strip():
        return []
    try:
        found = [packet for block in ARMOUR.findall(text) for packet in packets(binascii.a2b_base64(block))]
        framed = [b"\x99" + len(body).to_bytes(2, "big") + body for tag, body in found if tag in PRIMARY_KEYS]
    except (ValueError, IndexError, OverflowError):
        return []
    return [hashlib.sha1(key, usedforsecurity=False).hexdigest().upper() for key in framed]


def check(step: CheckKey) -> None:
    found = fingerprints(files.read(step.path) or "")
    if not found:
        raise StepFailed(f"{step.path} holds no signing key. A proxy may have answered in the server's place.")
    if not all(fingerprint.endswith(step.fingerprint) for fingerprint in found):
        raise StepFailed(
            f"The signing key in {step.path} is not the expected one, so it was not trusted.\n"
            f"  expected: {step.fingerprint}\n  found:    {', '.join(found)}\n"
            "If NVIDIA or your mirror's owner confirms the new key, give it to `cudadoctor install --fingerprint`."
        )
