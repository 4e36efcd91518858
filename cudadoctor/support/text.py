"""Text as editors and shells save it."""

import codecs
import re


def encoding_of(start: bytes) -> str:
    """PowerShell's `>` writes UTF-16 with a byte order mark. Everything else is taken to be UTF-8."""
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def decode(data: bytes) -> str:
    return data.decode(encoding_of(data), "replace")


def is_secure(url: str) -> bool:
    return bool(re.match(r"https://|http://(localhost|127(\.[0-9]+){3}|\[::1\])(:[0-9]+)?(/|$)", url))
