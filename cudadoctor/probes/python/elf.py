"""The few parts of a shared library that tell how it loads, read without the hundreds of megabytes around them."""

from __future__ import annotations

import os
import struct
from typing import NamedTuple

from cudadoctor.errors import Unanswered
from cudadoctor.host.machine import Host

MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian: every platform that CUDA runs on
SECTION = struct.Struct("<I20xQQ24x")  # name, offset, size
SECTION_LIMIT = 8 << 20
NEEDED, RPATH, RUNPATH = 1, 15, 29


class Extent(NamedTuple):
    offset: int
    size: int


class Elf(NamedTuple):
    path: str
    sections: dict[bytes, Extent]
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()  # searched before LD_LIBRARY_PATH, and handed down to what it loads
    runpath: tuple[str, ...] = ()  # searched after LD_LIBRARY_PATH; it cancels every RPATH


def read_elf(host: Host, path: str) -> Elf | None:
    """Nothing for a file that is absent, unreadable, cut short, or of another kind."""
    try:
        header = host.read_bytes(path, 64)
        if not header.startswith(MAGIC):
            return None
        return with_dynamic_entries(host, Elf(path, read_sections(host, path, header)))
    except (Unanswered, struct.error, LookupError, ValueError, OverflowError):
        return None


def read_sections(host: Host, path: str, header: bytes) -> dict[bytes, Extent]:
    start, count, names_index = struct.unpack_from("<Q12xHH", header, 40)
    rows = list(SECTION.iter_unpack(host.read_bytes(path, count * SECTION.size, start)))
    _, names_offset, names_size = rows[names_index]
    names = host.read_bytes(path, min(names_size, 1 << 20), names_offset)
    return {names[at : names.find(0, at)]: Extent(offset, size) for at, offset, size in rows}


def with_dynamic_entries(host: Host, elf: Elf) -> Elf:
    entries = list(struct.iter_unpack("<qQ", section(host, elf, b".dynamic")))
    strings = elf.sections[b".dynstr"].offset

    def texts(tag: int, size: int) -> list[str]:
        found = (host.read_bytes(elf.path, size, strings + at) for kind, at in entries if kind == tag)
        return [os.fsdecode(text.partition(b"\0")[0]) for text in found]

    def folders(tag: int) -> tuple[str, ...]:
        joined = ":".join(texts(tag, 1 << 16)).replace("${ORIGIN}", "$ORIGIN")
        paths = (path.replace("$ORIGIN", os.path.dirname(elf.path)) for path in joined.split(":"))
        return tuple(dict.fromkeys(os.path.normpath(path) for path in paths if os.path.isabs(path)))

    return elf._replace(needed=tuple(texts(NEEDED, 256)), rpath=folders(RPATH), runpath=folders(RUNPATH))


def section(host: Host, elf: Elf | None, name: bytes) -> bytes:
    if not elf or name not in elf.sections:
        return b""
    offset, size = elf.sections[name]
    if not 0 < offset < 1 << 40:  # the file is damaged
        return b""
    return host.read_bytes(elf.path, min(size, SECTION_LIMIT), offset)
