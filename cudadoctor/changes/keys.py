"""Checks an OpenPGP key file against a fingerprint. Minimal systems have no gpg to ask."""

from __future__ import annotations

import binascii
import hashlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from cudadoctor.errors import StepFailed
from cudadoctor.host import files
from cudadoctor.steps import CheckKey

ARMOUR = re.compile(
    r"-----BEGIN PGP PUBLIC KEY BLOCK-----\n(?:[\w-]+: .*\n)*\n([A-Za-z0-9+/\n]+={0,2})\s*(?:=\S{4}\s*)?"
    r"-----END PGP PUBLIC KEY BLOCK-----"
)
PRIMARY_KEY_TAGS = (5, 6)  # of a secret key and of a public one

# The first byte of a packet, by section 4.2 of RFC 4880.
ALWAYS_SET = 0x80
NEW_FORMAT = 0x40


class Header(NamedTuple):
    tag: int
    start: int  # of the packet's body
    size: int


class Packet(NamedTuple):
    tag: int
    body: bytes


def old_format_header(data: bytes, at: int) -> Header:
    tag = (data[at] >> 2) & 0x0F
    length_type = data[at] & 0x03
    if length_type == 3:
        raise ValueError("no key has a packet of indeterminate length")
    start = at + 1 + 2**length_type
    return Header(tag, start, int.from_bytes(data[at + 1 : start], "big"))


def new_format_header(data: bytes, at: int) -> Header:
    tag = data[at] & 0x3F
    first = data[at + 1]
    if first < 192:
        return Header(tag, at + 2, first)
    if first < 224:
        return Header(tag, at + 3, (first - 192) * 256 + data[at + 2] + 192)
    if first < 255:
        raise ValueError("no key has a packet of partial length")
    return Header(tag, at + 6, int.from_bytes(data[at + 2 : at + 6], "big"))


def packets(data: bytes) -> Iterator[Packet]:
    at = 0
    while at < len(data):
        if not data[at] & ALWAYS_SET:
            raise ValueError("this is no packet")
        header = new_format_header(data, at) if data[at] & NEW_FORMAT else old_format_header(data, at)
        at = header.start + header.size
        if at > len(data):
            raise ValueError("the packet is cut short")
        yield Packet(header.tag, data[header.start : at])


def fingerprint_of(key: Packet) -> str:
    """By section 12.2 of RFC 4880."""
    framed = b"\x99" + len(key.body).to_bytes(2, "big") + key.body
    return hashlib.sha1(framed, usedforsecurity=False).hexdigest().upper()


def fingerprints(text: str) -> list[str]:
    """Of every primary key. Nothing when the text holds anything else, which apt or rpm might read differently."""
    text = text.replace("\r\n", "\n")
    if ARMOUR.sub("", text).strip():
        return []
    found = []
    try:
        for block in ARMOUR.findall(text):
            for packet in packets(binascii.a2b_base64(block)):
                if packet.tag in PRIMARY_KEY_TAGS:
                    found.append(fingerprint_of(packet))
    except (ValueError, IndexError, OverflowError):
        return []
    return found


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
