"""Finds every toolkit once, however it is reached, and the one that the command `nvcc` runs."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress

from cudadoctor.errors import Unanswered
from cudadoctor.facts.toolchain import DEFAULT_LINK, Toolchain, Toolkit
from cudadoctor.host.machine import Host
from cudadoctor.probes.toolchain.compilers import with_compilers
from cudadoctor.probes.toolchain.dialects import dialect
from cudadoctor.probes.toolchain.toolkit import inspect
from cudadoctor.support.places import data_folder

HOME_VARIABLES = ("CUDA_HOME", "CUDA_PATH")
WHEELS = "lib/python3*/site-packages/nvidia/cu1*/bin/nvcc"


def probe(host: Host) -> Toolchain:
    # ccache and its like stand in for nvcc under its name, and pass on to the next one
    commands = [
        path for path in host.which_all("nvcc") if os.path.basename(host.real(path)) not in ("ccache", "sccache")
    ]
    folder = (
        "" if commands else host.find("nvcc.profile", [at for at, names in host.programs.items() if "nvcc" in names])
    )
    if folder and host.exists(f"{folder}/nvcc"):
        raise Unanswered(f"{folder}/nvcc may not be run: see to its mode, or to a noexec mount")
    called, wrapper_flags = unwrap(host, commands[0]) if commands else ("", [])
    command, nvcc = next(iter(commands), ""), called and host.real(called)
    sources = {
        "NVCC_PREPEND_FLAGS": added_flags(host.env.get("NVCC_PREPEND_FLAGS", "")),
        command: wrapper_flags,
        "NVCC_APPEND_FLAGS": added_flags(host.env.get("NVCC_APPEND_FLAGS", "")),
    }
    flags = [flag for given in sources.values() for flag in given]

    def behind(path: str) -> str:
        return host.real(unwrap(host, path)[0]) if os.path.isabs(path) and host.exists(path) else ""

    on_path = [nvcc, *map(behind, commands[1:])]
    tail = os.path.join("bin", f"nvcc{dialect(host.platform).exe}")
    homes = {name: behind(os.path.join(host.env[name], tail)) for name in HOME_VARIABLES if host.env.get(name)}
    homes[DEFAULT_LINK] = behind(f"{DEFAULT_LINK}/bin/nvcc")
    toolkits: dict[str, Toolkit] = {nvcc: inspect(host, nvcc, flags)._replace(on_path=True)} if nvcc else {}
    for path in dict.fromkeys([*on_path, *homes.values(), *map(behind, elsewhere(host))]):
        if path and path not in toolkits:
            with suppress(Unanswered):  # a broken toolkit that nothing uses harms nobody
                toolkits[path] = inspect(host, path)._replace(on_path=path in on_path)

    found = Toolchain(
        toolkits=tuple(toolkits.values()),
        active=toolkits.get(nvcc),
        command=command,
        detached=called != nvcc and not host.exists(f"{os.path.dirname(called)}/nvcc.profile"),
        flags=tuple(flags),
        homes={name: toolkits[path].root if path in toolkits else "" for name, path in homes.items()},
        default_exists=host.exists(DEFAULT_LINK),
        dangling=dangling(host),
        modules=tuple(modules(host)),
    )
    return with_compilers(host, found, sources)


def added_flags(text: str) -> list[str]:
    """nvcc splits its variables at spaces outside double quotes, and takes the quotes for part of a compiler's name."""
    flags = re.findall(r'(?:"[^"]*"|\S)+', text)
    choosing = ("-ccbin", "--compiler-bindir")
    return [
        flag if before in choosing or flag.startswith(choosing) else flag.replace('"', "")
        for before, flag in zip(["", *flags], flags)
    ]


def words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return text.split()


def unwrap(host: Host, path: str, depth: int = 4) -> tuple[str, list[str]]:
    """The nvcc that a command ends up running, and the flags that wrapper scripts add on the way."""
    if host.exists(f"{os.path.dirname(host.real(path))}/nvcc.profile") or not depth:
        return path, []
    script = host.peek(path, 1 << 14)
    for line in reversed(script.split("\n") if script.startswith("#!") else []):
        parts = [part for part in words(line) if "$" not in part]
        inner = next((part for part in parts if part.startswith("/") and "nvcc" in os.path.basename(part)), "")
        if inner and not line.lstrip().startswith("#") and host.may(inner, os.X_OK):
            nvcc, flags = unwrap(host, inner, depth - 1)
            return nvcc, flags + parts[parts.index(inner) + 1 :]
    with suppress(Unanswered):  # a shim, or the HPC SDK's dispatcher, decides as it runs
        if here := re.search(r"^#\$ _HERE_=(/.*)", host.run(path, "--dryrun", "x.o").text, re.M):
            return f"{here[1]}/nvcc", []
    return path, []


def elsewhere(host: Host) -> Iterator[str]:
    """Where toolkits are installed, whether or not anything points at them."""
    if host.platform == "win32":
        from cudadoctor.probes.platforms import windows

        yield from windows.toolkits(host)
    yield from host.glob("/Developer/NVIDIA", "CUDA-*/bin/nvcc")
    yield from host.glob("/usr/local", "cuda*/bin/nvcc")
    yield from host.glob("/opt", "cuda*/bin/nvcc")
    yield from host.glob("/opt/nvidia/hpc_sdk", "*/*/cuda/1*/bin/nvcc")
    yield "/usr/lib/nvidia-cuda-toolkit/bin/nvcc"
    yield host.env.get("CUDACXX", "")
    yield from host.glob(host.home, "cuda*/bin/nvcc")
    yield from host.glob(data_folder(host.home, host.env), "cuda*/bin/nvcc")
    yield from host.glob(data_folder(host.home, host.env), "cuda*/nvidia/cu1*/bin/nvcc")
    for name in ("CUDA_ROOT", "CUDA_DIR", "EBROOTCUDA", "CONDA_PREFIX"):
        yield f"{host.env[name]}/bin/nvcc" if name in host.env else ""
    for prefix in filter(None, (host.env.get("VIRTUAL_ENV"), host.env.get("CONDA_PREFIX"), f"{host.home}/.local")):
        yield from host.glob(prefix, WHEELS)


def dangling(host: Host) -> dict[str, str]:
    links = [DEFAULT_LINK, *(f"{folder}/nvcc" for folder, names in host.programs.items() if "nvcc" in names)]
    return {link: host.link(link) for link in links if host.link(link) and not host.exists(link)}


def modules(host: Host) -> Iterator[str]:
    for folder in host.folders("MODULEPATH"):
        for path in (*host.glob(folder, "cuda/1*"), *host.glob(folder, "CUDA/1*")):
            yield os.path.relpath(path, folder).removesuffix(".lua")
