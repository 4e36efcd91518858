"""NVIDIA's Eclipse programs, the Java that each would start with, and the profilers."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from cudadoctor.errors import Unanswered
from cudadoctor.facts.toolchain import EclipseApp, Java, Nsight, Toolchain
from cudadoctor.host.machine import Host
from cudadoctor.support.places import data_folder
from cudadoctor.support.versions import version

APPS = {"nsight": "Nsight Eclipse Edition", "nvvp": "The Visual Profiler"}
DEBIAN_FOLDERS = {"nsight": "/usr/lib/nvidia-nsight", "nvvp": "/usr/lib/nvidia-visual-profiler"}
VM_OPTION = r"""^.*\s-vm\s+("/[^"$]+"|'/[^']+'|/[^\s"'$]+)(?!\S).*"""


def probe(host: Host, toolchain: Toolchain) -> Nsight:
    toolkits = (toolchain.active,) if toolchain.active else toolchain.toolkits
    roots = [toolkit.root for toolkit in toolkits]
    apps = []
    for program, name in APPS.items():
        folders = [*(f"{root}/lib{program}" for root in roots), DEBIAN_FOLDERS[program]]
        if folder := host.find(f"{program}.ini", folders):
            launcher = f"/usr/bin/{program}" if folder.startswith("/usr/lib/") else f"{folder}/../bin/{program}"
            apps.append(app(host, name, f"{folder}/{program}.ini", os.path.normpath(launcher)))
    profilers = [host.which(name, first=[f"{root}/bin" for root in roots]) for name in ("ncu", "nvprof")]
    return Nsight(tuple(apps), javas(host) if apps else (), tuple(filter(None, profilers)))


def app(host: Host, name: str, ini: str, launcher: str) -> EclipseApp:
    """Eclipse takes -vm from its command line, then from its ini file, then a jre beside it, then PATH."""
    folder = os.path.dirname(ini)
    lines = tuple(line.strip() for line in host.read(ini).split("\n") if line.strip())
    script = re.sub(r"(?m)^\s*#.*", "", host.peek(launcher, 1 << 14))
    if given := re.search(VM_OPTION, script, re.M):  # then the launcher is the file that decides
        found = EclipseApp(name, launcher, (given[0].strip(),), vm=given[1])
        chosen = found.vm.strip("\"'")
    else:
        found = EclipseApp(name, ini, lines, vm=vm_in_ini(lines))
        chosen = found.vm
    if chosen:
        path = os.path.normpath(os.path.join(folder, chosen))
        candidates = [f"{path}/java", f"{path}/bin/java", path]
    else:
        candidates = [f"{folder}/jre/bin/java", java_of_launcher(script), host.which("java")]
    if path := next(filter(host.is_file, candidates), ""):
        found = found._replace(java=java(host, path))
    return found._replace(writable=host.may(found.ini, os.W_OK))


def vm_in_ini(lines: tuple[str, ...]) -> str:
    """The line after -vm. What follows -vmargs is for Java, and not for Eclipse."""
    if "-vmargs" in lines:
        lines = lines[: lines.index("-vmargs")]
    if "-vm" not in lines[:-1]:
        return ""
    return lines[lines.index("-vm") + 1]


def java_of_launcher(script: str) -> str:
    """Eclipse ignores JAVA_HOME. It counts where the launcher puts it first on PATH, as Debian's does."""
    if not re.search(r"""PATH=["']?\$\{?JAVA_HOME\b""", script):
        return ""
    homes = re.findall(r"""^(?:export )?JAVA_HOME=["']?(/[^\s"']+)""", script, re.M)
    return f"{homes[-1]}/bin/java" if homes else ""


def java(host: Host, path: str) -> Java:
    """Starting a JVM is slow, so the `release` file that it comes with is read first."""
    home = host.real(path).removesuffix("/bin/java").partition("/jre/lib/")[0].removesuffix("/jre")
    found = re.search(r'JAVA_VERSION="(.+)"', host.peek(f"{home}/release"))
    found = found or re.search(r'version "(.+?)"', host.run(path, "-version").text)
    if not found:
        raise Unanswered(f"{path} -version gave no version")
    return Java(path, version(re.sub(r"^1\.(\d)\.0[_.]?", r"\1.", found[1])))


def javas(host: Host) -> tuple[Java, ...]:
    """The installed ones that may be Java 8."""
    paths = [*host.glob("/usr/lib/jvm", "*8*/jre/bin/java"), *host.glob("/usr/lib/jvm", "*8*/bin/java")]
    paths += host.glob(data_folder(host.home, host.env), "java-8/bin/java")
    if host.platform == "darwin":
        listing = host.run("/usr/libexec/java_home", "-V").text
        paths += [f"{home}/bin/java" for home in re.findall(r'^\s+1\.8\.0.*"\s+(/.+)', listing, re.M)]
    by_real_path = {host.real(path): path for path in reversed(paths)}
    found = []
    for path in by_real_path.values():
        with suppress(Unanswered):
            found.append(java(host, path))
    return tuple(found)
