"""Java 8 for NVIDIA's Eclipse programs, chosen in their ini files so that the default Java stays as it is."""

from __future__ import annotations

from collections.abc import Sequence
from shlex import quote

from cudadoctor.compat.distributions import manager, package_names
from cudadoctor.compat.nsight import runs_eclipse
from cudadoctor.facts import Facts
from cudadoctor.facts.toolchain import EclipseApp
from cudadoctor.recipes.conda import conda_environment
from cudadoctor.recipes.repository import debian_components
from cudadoctor.steps import EditLine, Fix, Packages, Step, advice, fix


def use_java_8(facts: Facts, apps: Sequence[EclipseApp]) -> Fix:
    system = facts.system
    # A file that everyone reads must not lead into one user's home.
    private = all(app.ini.startswith(f"{system.home}/") or (app.writable and not system.root) for app in apps)
    javas = [java for java in facts.nsight.javas if private or not java.path.startswith(f"{system.home}/")]
    installed = next((java.path for java in javas if runs_eclipse(facts, java)), "")
    steps, path = ([], installed) if installed else install_java_8(facts, private)
    if not path:
        needed = "Java 8, update 151 or older," if facts.system.platform == "macos" else "Java 8"
        return advice(f"Install {needed} beside the default Java; then `cudadoctor fix` points {apps[0].name} at it.")
    return fix(f"Start it with {path}.", *steps, *(point_at(app, path) for app in apps))


def install_java_8(facts: Facts, private: bool) -> tuple[list[Step], str]:
    """How to get Java 8, and where it will then be. Debian has one only in non-free, for its own Visual Profiler."""
    system = facts.system
    conda = conda_environment(system, "java-8", "openjdk=8")
    if conda and private and system.platform not in ("macos", "windows"):
        return [conda], f"{conda.prefix}/bin/java"
    names = package_names(system, "java_8")
    if not names or ("ubuntu" not in system.distros and system.machine != "x86_64"):
        return [], ""
    path = f"/usr/lib/jvm/java-8-openjdk-{'arm64' if system.machine == 'aarch64' else 'amd64'}/jre/bin/java"
    return [*debian_components(facts, "non-free"), Packages(manager(system), names)], path


def point_at(app: EclipseApp, java: str) -> EditLine:
    """In an ini file -vm and its value take a line each, before -vmargs. A launcher's own -vm overrides them."""
    first = next(iter(app.lines), "")
    if not app.ini.endswith(".ini"):
        return EditLine(app.ini, first, first.replace(app.vm, quote(java)), root=not app.writable)
    old, new = (app.vm, java) if app.vm else (first, f"-vm\n{java}\n{first}")
    return EditLine(app.ini, old, new, root=not app.writable)
