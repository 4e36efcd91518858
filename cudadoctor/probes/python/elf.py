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


class Elf(NamedTuple):
    path: str
    sections: dict[bytes, tuple[int, int]]  # offset and size
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()  # searched before LD_LIBRARY_PATH, and handed down to what it loads
    runpath: tuple[str, ...] = ()  # searched after LD_LIBRARY_PATH; it cancels every RPATH


def read_elf(host: Host, path: str) -> Elf | None:
    """Nothing for a file that is absent, unreadable, cut short, or of another kind."""
    try:
        header = host.read_bytes(path, 64)
        if not header.startswith(MAGIC):
            return None
        start, count, names_index = struct.unpack_from("<Q12xHH", header, 40)
        table = list(SECTION.iter_unpack(host.read_bytes(path, count * SECTION.size, start)))
        names = host.read_bytes(path, min(table[names_index][2], 1 << 20), table[names_index][1])
        elf = Elf(path, {names[at : names.find(0, at)]: (offset, size) for at, offset, size in table})
        entries = [pair for pair in struct.iter_unpack("<qQ", section(host, elf, b".dynamic")) if 0 < pair[0] < 32]
        strings = elf.sections[b".dynstr"][0]

        def texts(tag: int, size: int) -> list[str]:
            found = (host.read_bytes(path, size, strings + at) for kind, at in entries if kind == tag)
            return [os.fsdecode(text.partition(b"\0")[0]) for text in found]

        def folders(tag: int) -> tuple[str, ...]:
            joined = ":".join(texts(tag, 1 << 16)).replace("${ORIGIN}", "$ORIGIN")
            entries = (entry.replace("$ORIGIN", os.path.dirname(path)) for entry in joined.split(":"))
            return tuple(dict.fromkeys(os.path.normpath(entry) for entry in entries if os.path.isabs(entry)))

        return elf._replace(needed=tuple(texts(NEEDED, 256)), rpath=folders(RPATH), runpath=folders(RUNPATH))
    except (Unanswered, struct.error, LookupError, ValueError, OverflowError):
        return None


def section(host: Host, elf: Elf | None, name: bytes) -> bytes:
    offset, size = elf.sections.get(name, (0, 0)) if elf else (0, 0)
    return host.read_bytes(elf.path, min(size, SECTION_LIMIT), offset) if elf and 0 < offset < 1 << 40 else b""
