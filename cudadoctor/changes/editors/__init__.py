"""Editor settings. Each editor's module has `plan(build, host)`, which is empty when nothing needs to change."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from cudadoctor.errors import BadInput, Unanswered
from cudadoctor.host.machine import Host
from cudadoctor.steps import Fix, WriteFile, fix

if TYPE_CHECKING:
    from cudadoctor.recipes.flags import Build

SIZE_LIMIT = 1 << 18


def header_folders(build: Build, host: Host) -> list[str]:
    """From CUDA 13, Thrust, CUB and libcu++ have a folder of their own, which nvcc adds unasked."""
    cccl = os.path.join(build.toolkit.include, "cccl")
    folders = [build.toolkit.include, *[cccl] * host.exists(cccl), *build.includes]
    return [folder for folder in folders if folder != "/usr/include"]  # naming it would upset the C++ library


def existing(host: Host, path: str) -> str:
    """A file's exact text, with any byte order mark and carriage returns, so that it can be written back."""
    try:
        content = host.read_bytes(path, SIZE_LIMIT + 1)
        if len(content) > SIZE_LIMIT:
            raise BadInput(f"{path} is larger than {SIZE_LIMIT >> 10} KB, the limit for a settings file")
        return content.decode()
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8, and try again") from None
    except Unanswered as failure:
        raise BadInput(str(failure)) from None


def changed(host: Host, summary: str, files: dict[str, str]) -> Iterator[Fix]:
    """A fix that writes those of the files that differ."""
    if steps := [WriteFile(path, text) for path, text in files.items() if existing(host, path) != text]:
        yield fix(summary, *steps)
