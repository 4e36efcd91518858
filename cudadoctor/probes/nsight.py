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


def probe(host: Host, toolchain: Toolchain) -> Nsight:
    roots = [toolkit.root for toolkit in ([toolchain.active] if toolchain.active else toolchain.toolkits)]
    apps = []
    for program, name in APPS.items():
        if folder := host.find(
            f"{program}.ini", [*(f"{root}/lib{program}" for root in roots), DEBIAN_FOLDERS[program]]
        ):
            launcher = f"/usr/bin/{program}" if folder.startswith("/usr/lib/") else f"{folder}/../bin/{program}"
            apps.append(app(host, name, f"{folder}/{program}.ini", os.path.normpath(launcher)))
    profilers = [host.which(name, first=[f"{root}/bin" for root in roots]) for name in ("ncu", "nvprof")]
    return Nsight(tuple(apps), javas(host) if apps else (), tuple(filter(None, profilers)))


def app(host: Host, name: str, ini: str, launcher: str) -> EclipseApp:
    """Eclipse takes -vm from its command line, then from its ini file, then a jre beside it, then PATH."""
    folder = os.path.dirname(ini)
    lines = [line.strip() for line in host.read(ini).split("\n") if line.strip()]
    own = lines[: lines.index("-vmargs")] if "-vmargs" in lines else lines
    vm = chosen = own[own.index("-vm") + 1] if "-vm" in own[:-1] else ""
    script = re.sub(r"(?m)^\s*#.*", "", host.peek(launcher, 1 << 14))
    if given := re.search(r"""^.*\s-vm\s+("/[^"$]+"|'/[^']+'|/[^\s"'$]+)(?!\S).*""", script, re.M):
        ini, lines, vm, chosen = launcher, [given[0].strip()], given[1], given[1].strip("\"'")  # the file that decides
    if chosen:
        path = os.path.normpath(os.path.join(folder, chosen))
        candidates = [f"{path}/java", f"{path}/bin/java", path]
    else:
        # Eclipse ignores JAVA_HOME. It counts where the launcher puts it first on PATH, as Debian's does.
        leads = re.search(r"""PATH=["']?\$\{?JAVA_HOME\b""", script)
        homes = re.findall(r"""^(?:export )?JAVA_HOME=["']?(/[^\s"']+)""", script, re.M) if leads else []
        candidates = [f"{folder}/jre/bin/java", *(f"{home}/bin/java" for home in homes[-1:]), host.which("java")]
    path = next((path for path in candidates if host.exists(path) and not host.exists(f"{path}/.")), "")
    return EclipseApp(name, ini, tuple(lines), vm, java(host, path) if path else None, host.may(ini, os.W_OK))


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
    found = []
    for path in {host.real(path): path for path in reversed(paths)}.values():
        with suppress(Unanswered):
            found.append(java(host, path))
    return tuple(found)
