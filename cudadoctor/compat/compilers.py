"""Which host compilers a toolkit works with."""

from __future__ import annotations

from cudadoctor.facts.toolchain import Compiler, Toolkit
from cudadoctor.support.tables import table
from cudadoctor.support.versions import version


def version_limits(toolkit: Toolkit, family: str) -> tuple[int, int]:
    """The oldest and newest compiler of a family: by host_config.h, and by the table for what no header states."""
    oldest, newest = toolkit.limits.get(family, (0, 9999))
    for row in table("compilers")["limit"] if family in ("msvc", "apple-clang") else ():
        if row["compiler"] == family and version(row["cuda"][0]) <= toolkit.release <= version(row["cuda"][1]):
            newest = min(newest, row["newest"])
    return oldest, newest


def accepts_version(toolkit: Toolkit, compiler: Compiler) -> bool:
    oldest, newest = version_limits(toolkit, compiler.family)
    return not compiler.version or oldest <= compiler.number <= newest


def libstdcxx_clashes(toolkit: Toolkit, compiler: Compiler) -> bool:
    """nvcc cannot parse the C++ library that this compiler comes with."""
    if compiler.family == "gcc" and toolkit.release >= (12,):  # no row is about these, which spares reading the table
        return False
    return any(
        compiler.family == row["compiler"]
        and version(row["cuda"][0]) <= toolkit.release <= version(row["cuda"][1])
        and compiler.version[:1] >= (row.get("from_version", 0),)
        and compiler.libstdcxx >= version(row["libstdcxx"])
        for row in table("compilers")["clash"]
    )


def finds_headers(toolkit: Toolkit, compiler: Compiler) -> bool:
    """Debian's toolkit relies on /usr/include, where a compiler with its own sysroot, as conda's are, does not look."""
    return toolkit.include != "/usr/include" or toolkit.include in (compiler.system_folders or [toolkit.include])


def compiles_with(toolkit: Toolkit, compiler: Compiler) -> bool:
    accepted = compiler.cxx and accepts_version(toolkit, compiler)
    return accepted and finds_headers(toolkit, compiler) and not libstdcxx_clashes(toolkit, compiler)
