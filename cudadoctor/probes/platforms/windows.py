"""The probes that differ on Windows."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator

from cudadoctor.facts.driver import Card, Cuda, Hardware, Library, Loader
from cudadoctor.facts.system import System
from cudadoctor.facts.toolchain import Compiler
from cudadoctor.host.machine import Host
from cudadoctor.probes.system import common
from cudadoctor.support.versions import version

VIDEO_CONTROLLERS = "(Get-CimInstance Win32_VideoController).PNPDeviceID"
CXX_WORKLOAD = "Microsoft.VisualStudio.Component.VC.Tools.x86.x64"


def system(host: Host) -> System:
    machine = "aarch64" if host.env.get("PROCESSOR_ARCHITECTURE") == "ARM64" else "x86_64"
    return common(host)._replace(platform="windows", name="Windows", machine=machine, user=host.env.get("USERNAME", ""))


def hardware(host: Host, answer: Callable[[], Cuda]) -> Hardware:
    if answer().starts:  # PowerShell takes a second
        return Hardware()
    powershell = os.path.join(host.env.get("SYSTEMROOT", ""), "System32", "WindowsPowerShell", "v1.0", "powershell.exe")
    listing = host.run(powershell, "-NoProfile", "-NonInteractive", "-Command", VIDEO_CONTROLLERS).text
    ids = re.findall(r"VEN_10DE&DEV_([0-9A-F]{4})", listing)
    return Hardware(tuple(Card(f"GPU {number}", int(device, 16)) for number, device in enumerate(ids)))


def loader(host: Host) -> Loader:
    folders = reversed(host.programs.items())
    paths = [os.path.join(folder, name) for folder, names in folders for name in names if name.startswith("cudart64_")]
    return Loader({os.path.basename(path): (Library(path, path),) for path in paths})


def toolkits(host: Host) -> list[str]:
    named = [os.path.join(home, "bin", "nvcc.exe") for name, home in host.env.items() if name.startswith("CUDA_PATH_V")]
    return named + host.glob(host.env.get("PROGRAMFILES", ""), "NVIDIA GPU Computing Toolkit/CUDA/v*/bin/nvcc.exe")


def compilers(host: Host) -> Iterator[Compiler]:
    """Every MSVC toolset. The folder 14.44.35207 holds the compiler 19.44."""
    vswhere = os.path.join(host.env.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio", "Installer", "vswhere.exe")
    if not host.exists(vswhere):
        return
    query = ("-products", "*", "-requires", CXX_WORKLOAD, "-property", "installationPath", "-utf8")
    for line in host.run(vswhere, *query).text.splitlines():
        studio = line.strip()
        for path in host.glob(studio, "VC/Tools/MSVC/14.*/bin/Hostx64/x64/cl.exe"):
            toolset = version(path.rpartition("MSVC")[2])
            yield Compiler(path, "msvc", (19, toolset[1]), kit=studio)
