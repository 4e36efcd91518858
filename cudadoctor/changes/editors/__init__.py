"""Editor settings. Each editor's module has `plan(build, host)`, which is empty when nothing needs to change."""

from __future__ import annotations

import os
from collections.abc import Mapping

from cudadoctor.errors import BadInput
from cudadoctor.host.machine import Host
from cudadoctor.recipes.flags import Build
from cudadoctor.steps import Fix, WriteFile, fix

SIZE_LIMIT = 1 << 18


def header_folders(build: Build, host: Host) -> list[str]:
    folders = [build.toolkit.include]
    cccl = os.path.join(build.toolkit.include, "cccl")
    if host.exists(cccl):  # from CUDA 13, Thrust, CUB and libcu++ have a folder of their own, which nvcc adds unasked
        folders.append(cccl)
    folders += build.includes
    return [folder for folder in folders if folder != "/usr/include"]  # naming it would upset the C++ library


def read_settings(host: Host, path: str) -> str:
    """A file's exact text, with any byte order mark and carriage returns, so that it can be written back."""
    try:
        return host.read_input(path, SIZE_LIMIT, "a settings file").decode()
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8, and try again") from None


def plan_writes(host: Host, summary: str, texts: Mapping[str, str]) -> list[Fix]:
    """One fix that writes those of the files that differ, or none."""
    steps = [WriteFile(path, text) for path, text in texts.items() if read_settings(host, path) != text]
    return [fix(summary, *steps)] if steps else []
