"""The host compiler that nvcc will really run, and the others that it could."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from cudadoctor.compat.compilers import compiles_with
from cudadoctor.errors import Unanswered
from cudadoctor.facts.toolchain import DEBIAN_REFUSAL, Compiler, Toolchain
from cudadoctor.host.machine import Host
from cudadoctor.probes.kernel.packages import gcc_versions_offered
from cudadoctor.probes.loader import TRIPLE
from cudadoctor.probes.toolchain.dialects import dialect
from cudadoctor.probes.toolchain.toolkit import CLASHING_MATH, SYSTEM_HEADERS, option_values
from cudadoctor.support.places import data_folder
from cudadoctor.support.versions import version

CXX_NAME = r"(?:\w+-conda-linux-gnu-)?(?:g|clang)\+\+(?:-?\d+)?"


class Refused(Unanswered):
    """The program ran, and said that it has no compiler to offer."""


def with_compilers(host: Host, found: Toolchain, flag_sources: dict[str, list[str]]) -> Toolchain:
    toolkit = found.active or (found.toolkits[0] if len(found.toolkits) == 1 else None)
    choices = [(host.env.get("NVCC_CCBIN", ""), "NVCC_CCBIN")] if not toolkit or toolkit.release >= (12, 6) else []
    for source, flags in flag_sources.items():
        choices += [(value, source) for value in option_values(flags, "-ccbin", "--compiler-bindir")]
    choice, chosen_by = next((pair for pair in reversed(choices) if pair[0]), ("", ""))

    def locate(name: str) -> str:
        return (
            name * host.exists(name)
            if os.path.dirname(name)
            else host.which(name, first=toolkit.tools if toolkit else ())
        )

    # nvcc compiles with gcc and links with g++, unless it is given one program for both
    by_folder = not choice or host.exists(f"{choice}/.")
    names = dialect(host.platform)
    wanted, linker = (os.path.join(choice, name) if by_folder else choice for name in (names.compiler, names.linker))
    found = found._replace(wanted=wanted, chosen_by=chosen_by, links=bool(locate(linker)))
    try:
        found = found._replace(compiler=inspect(host, path, found.flags) if (path := locate(wanted)) else None)
    except Refused as refusal:
        found = found._replace(refusal=str(refusal))
    if path := locate(host.env["CUDAHOSTCXX"]) if host.env.get("CUDAHOSTCXX") else "":
        with suppress(Unanswered):
            found = found._replace(for_cmake=found.compiler if path == locate(wanted) else inspect(host, path))
    if toolkit and found.links and found.compiler and compiles_with(toolkit, found.compiler):
        return found
    others = tuple(installed(host))
    settled = not toolkit or any(compiles_with(toolkit, other) for other in others)
    return found._replace(others=others, offered=() if settled else gcc_versions_offered(host))


def inspect(host: Host, path: str, flags: Sequence[str] = ()) -> Compiler:
    if host.platform == "win32":  # it prints its banner in the user's language, so only the number is read
        banner = re.search(r"\b1\d\.\d\d\.\d{5}", text := host.run(path).text)
        if not banner:
            raise Unanswered(f"{path} gave no version: {text.strip()[:200]!r}")
        return Compiler(path, "msvc", version(banner[0]))
    sysroot = re.findall(r"--sysroot=[^\s,]+", " ".join(flags))[-1:]
    asked = [host.start([path, *sysroot, option]) for option in ("-v", "-print-prog-name=cc1plus", "-print-sysroot")]
    code, text = asked[0].output()
    if DEBIAN_REFUSAL in text or (code and re.search("xcrun: error|xcode-select: ", text)):
        raise Refused(text.strip().partition("\n")[0])
    if apple := re.search(r"Apple (?:LLVM|clang) version ([\d.]+)", text):  # /usr/bin/gcc is this too
        return Compiler(path, "apple-clang", version(apple[1]), kit=host.ask("xcode-select", "-p").strip())
    banner = re.search(r"\b(gcc|clang) version (\d[\d.]*)", text)
    if not banner and re.search(r"gcc|g\+\+|clang", os.path.basename(path)):
        raise Unanswered(f"{path} -v gave status {code} and no version: {text.strip()[:200]!r}")
    if not banner:
        return Compiler(path, "")
    number = version(banner[2])
    if banner[1] == "gcc":
        cxx, libstdcxx = os.path.isabs(asked[1].output().text), number
        root = asked[2].output().text.strip().rstrip("/")
        folders = [root + folder for folder in (*SYSTEM_HEADERS, f"/usr/include/{TRIPLE}")]
    else:
        listing = host.run(path, *sysroot, "-E", "-v", "-x", "c++", os.devnull).text
        folders = re.findall(r"^ (/.*)", listing.partition("<...> search starts here")[2], re.M)
        selected = re.search(r"Selected GCC installation: .*/([\d.]+)$", listing, re.M)
        cxx, libstdcxx = not folders or bool(host.find("cmath", folders)), version(selected[1]) if selected else ()
    math = host.peek(os.path.join(host.find("bits/mathcalls.h", folders) or "/", "bits/mathcalls.h"))
    declared = tuple(name for name in CLASHING_MATH if f"({name}," in math)
    return Compiler(
        path,
        "gcc" if banner[1] == "gcc" else "clang",
        number,
        cxx,
        libstdcxx,
        declared,
        tuple(map(os.path.normpath, folders)),
    )


def installed(host: Host) -> Iterator[Compiler]:
    if host.platform == "win32":
        from cudadoctor.probes.platforms import windows

        yield from windows.compilers(host)
    elif host.platform == "darwin":
        from cudadoctor.probes.platforms import macos

        for path, kit in macos.compilers(host):
            with suppress(Unanswered):
                yield inspect(host, path)._replace(kit=kit)
    else:
        yield from installed_on_linux(host)


def installed_on_linux(host: Host) -> Iterator[Compiler]:
    paths = [f"{folder}/{name}" for folder, names in host.programs.items() for name in sorted(names) if "++" in name]
    paths += host.glob("/opt/rh", "gcc-toolset-*/root/usr/bin/g++")
    paths += host.glob(data_folder(host.home, host.env), "gcc-*/bin/*-conda-linux-gnu-g++")
    # A versioned name is the better one to choose a compiler by, because it outlives a change of the default.
    unique: dict[str, str] = {}
    for path in sorted(paths, key=lambda path: not path[-1].isdigit()):
        if re.fullmatch(CXX_NAME, os.path.basename(path)):
            unique.setdefault(host.real(path), path)
    for path in unique.values():
        with suppress(Unanswered):
            yield inspect(host, path)
