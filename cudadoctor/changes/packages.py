"""Package transactions: simulated first, refused if they would do more than the plan shows, and reversible."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress

from cudadoctor.changes import environments
from cudadoctor.changes.journal import Entry
from cudadoctor.changes.managers import SIMULATED, apt_bytes, execute, installed, simulate, unattended
from cudadoctor.compat.drivers import is_driver_package
from cudadoctor.errors import StepFailed
from cudadoctor.host.files import require_room
from cudadoctor.host.privilege import attempt
from cudadoctor.steps import Packages

# What a driver consists of, beyond the packages that name it: they go when another driver takes its place.
DRIVER_PART = re.compile(
    r"(?!.*(container|docker|openjdk|profiler|nsight|nvidia-cuda-(toolkit|dev|gdb))).*(nvidia|libnvcuvid|libxnvctrl|libcuda1).*"
)


def listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    return ", ".join(ordered[:8]) + f" and {len(ordered) - 8} more" * (len(ordered) > 8)


def ticking() -> AbstractContextManager[object]:
    """A toolkit takes minutes to install, and what the package manager prints is kept for when it fails."""
    if not sys.stderr.isatty():
        return nullcontext()
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    clock = Progress(SpinnerColumn(), TimeElapsedColumn(), console=Console(stderr=True), transient=True)
    clock.add_task("", total=None)
    return clock


def displacing(step: Packages) -> Packages:
    """The step, naming the installed parts of a driver if it brings another."""
    if not step.driver or all(re.search("pinning|fabric", name) for name in step.install):
        return step
    with suppress(StepFailed):  # with none named, none may go
        parts = set(filter(DRIVER_PART.fullmatch, installed(step._replace(manager=system_manager(step)))))
        return step._replace(displaces=tuple(sorted(parts - {*step.install, *step.remove})))
    return step


def system_manager(step: Packages) -> str:
    return "apt" if step.manager in ("dpkg", "ubuntu-drivers") else step.manager


def transact(step: Packages, driver: bool, begin: Callable[[Entry], None], save: Callable[[], None]) -> None:
    with_apt = step.manager in ("apt", "ubuntu-drivers") and bool(step.install)
    update = attempt(["apt-get", "update"], root=True)[1] if with_apt else ""  # another source's failure is no matter
    try:
        effect, before = simulate(step), installed(step)
    except StepFailed as failure:
        raise StepFailed("\n".join([str(failure), *re.findall(r"^[EW]: .*", update, re.M)[:4]])) from None
    if unshown := effect.removes - {*step.remove, *step.displaces}:
        raise StepFailed(f"it would also remove {listed(unshown)}, which the plan did not show, so it was not run")
    drivers = set(filter(is_driver_package, effect.installs | effect.removes))
    if drivers and not driver:
        raise StepFailed(
            f"it would bring in or replace driver packages ({listed(drivers)}). To allow that, add --driver"
        )
    if step.manager == "apt" and step.install:
        require_room("/usr/local" if step.install[0].startswith("cuda-") else "/usr", apt_bytes(step))
    elif step.prefix:
        require_room(step.prefix, step.megabytes << 20)
    entry: Entry = {
        "kind": "packages",
        "root": step.root,
        "driver": bool(drivers) or step.manager == "ubuntu-drivers",
        "step": step._asdict(),
        "added": sorted(effect.installs - before.keys()),
        "had": {name: before[name] for name in effect.installs | effect.removes if name in before}
        if step.manager in SIMULATED
        else before,
        "open": True,
    }
    if not step.prefix:
        begin(entry)
    for command in unattended(step):
        with ticking():
            execute(command, step.root)
    if not step.prefix:
        entry |= changes_since(entry, step) | {"open": False}
        save()


def changes_since(entry: Entry, step: Packages) -> Entry:
    """pip cannot be simulated, so what it did is told by comparing."""
    now = installed(step)
    foreseen = entry["added"] if step.manager in SIMULATED else now.keys() - entry["had"].keys()
    added = [name for name in foreseen if name in now]
    had = {name: old for name, old in entry["had"].items() if now.get(name) != old}
    return {"added": sorted(added), "had": had, "got": {name: now.get(name) for name in [*added, *had]}}


def describe_undo(entry: Entry) -> str:
    parts = {"uninstall": entry["added"], "put back": [] if entry["open"] else entry["had"]}
    return "; ".join(f"{verb} {listed(names)}" for verb, names in parts.items() if names) or "check the packages"


def undo(entry: Entry) -> str:
    """Returns what could not be taken back, if anything."""
    step = Packages(**entry["step"])._replace(install=(), remove=(), options=(), displaces=())
    if step.manager == "winget":
        return f"To remove it, run: winget uninstall {' '.join(entry['step']['install'])}"
    if not step.root and not os.path.exists(step.environment or step.program):
        return ""  # the environment was deleted since
    if entry["open"] and system_manager(step) == "apt" and os.listdir("/var/lib/dpkg/updates"):
        attempt(["dpkg", "--configure", "-a"], root=True)  # apt refuses to work after dpkg was interrupted
    changes, now = changes_since(entry, step) if entry["open"] else entry, installed(step)
    if not step.root:
        return environments.restore(step, changes, now)
    step, notes = step._replace(manager=system_manager(step)), []
    if added := tuple(name for name in changes["added"] if name in now):
        removal = step._replace(remove=added)
        if dependants := simulate(removal).removes - set(added):
            notes.append(f"{listed(added)} stay installed, because {listed(dependants)} now need them.")
        else:
            execute(unattended(removal)[0] + purge(removal), root=True)
    # Repositories seldom keep an older version, and a downgrade could break what came since.
    if upgraded := [name for name, old in changes["had"].items() if now.get(name, old) != old]:
        notes.append(f"These were upgraded along the way, and stay so: {listed(upgraded)}.")
    if wanted := tuple(name for name in changes["had"] if name not in now):
        again = step._replace(install=wanted)
        with suppress(StepFailed):
            if not simulate(again).removes:
                execute(unattended(again)[0], root=True)
                wanted = ()
        notes += [f"These could not be put back: {again.show()}"] * bool(wanted)
    return " ".join(notes)


def purge(removal: Packages) -> list[str]:
    """A package's files under /etc go with it, unless the user has edited one."""
    edited = removal.manager != "apt" or re.search(
        r"^..5\S* c ", attempt(["dpkg", "--verify", *removal.remove])[1], re.M
    )
    return [] if edited else ["--purge"]
