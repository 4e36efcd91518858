"""Where each distribution gets a driver, best first."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from cudadoctor.compat.distributions import manager, package_names
from cudadoctor.compat.drivers import driver_version
from cudadoctor.facts import Facts
from cudadoctor.recipes import repository
from cudadoctor.recipes.catalogue import Catalogue
from cudadoctor.steps import Packages, Run, Step, Tell
from cudadoctor.support.versions import version

FIRST_OPEN = 515


class Requirement(NamedTuple):
    """What the GPUs allow."""

    first: int
    last: int
    open: bool  # the open module serves them all
    only_open: bool


class Route(NamedTuple):
    branch: int
    open: bool
    steps: list[Step]
    own_repository: bool = False  # NVIDIA's
    signed: bool = False  # for Secure Boot, with no key to enrol


def routes(facts: Facts, catalogue: Catalogue, need: Requirement) -> Iterator[Route]:
    """NVIDIA's repository comes first because it can lock a branch, unless only Ubuntu's signed modules will load."""
    system = facts.system
    ubuntus = [*from_ubuntu(facts, catalogue, need)] if "ubuntu" in system.distros else []
    if facts.kernel.signatures_enforced:
        yield from ubuntus
    if catalogue.order.method == "distro":
        yield from (*ubuntus, *from_debian(facts, catalogue, need))
    for branch in sorted(catalogue.branches(), reverse=True):
        if manager(system) == "apt":
            yield Route(branch, need.open, with_apt(facts, catalogue, branch, need.open), own_repository=True)
        elif manager(system) == "dnf":
            yield Route(branch, need.open, with_dnf(facts, catalogue, branch, need.open), own_repository=True)
    yield from ubuntus
    yield from from_debian(facts, catalogue, need)
    if need.open and (own := package_names(system, "own_open_driver")):  # it follows the newest branch
        names = (*package_names(system, "kernel_headers"), *own)
        gone = tuple(name for name in facts.kernel.packages if name not in names)
        step = Packages(manager(system), names, gone, driver=True)
        yield Route(max(catalogue.table["driver"]["branches"]), True, [step])


def displaced(facts: Facts, branch: int, is_open: bool) -> tuple[str, ...]:
    """Installed packages whose names tie them to another branch or flavour. The rest are upgraded in place."""
    module = facts.kernel.on_disk or facts.kernel.loaded
    other_flavour = bool(module and module.open != is_open)

    def stale(name: str) -> bool:
        named = re.search(r"-(\d{3})(?!\d)", name)
        flavoured = re.search(r"dkms|kmod|modules|^nvidia-(driver-\d|open)|^cuda-drivers", name)
        if named and int(named[1]) != branch:
            return True
        return other_flavour and bool(flavoured) and ("open" in name) != is_open

    return tuple(filter(stale, facts.kernel.packages))


def apt_headers(facts: Facts) -> list[Step]:
    """Debian's meta package brings the headers of later kernels too; Ubuntu's kernels bring their own."""
    if facts.kernel.has_headers:
        return []
    names = package_names(facts.system, "kernel_headers")
    if flavour := re.search(r"-((?:cloud-|rt-)?a(?:md|rm)64)$", facts.system.kernel):
        names += (f"linux-headers-{flavour[1]}",)
    return [Packages("apt", names)]


def with_apt(facts: Facts, catalogue: Catalogue, branch: int, is_open: bool) -> list[Step]:
    """The lock goes first, in a command of its own: without it, an upgrade moves on to a branch that drops old GPUs."""
    name = "nvidia-open" if is_open else f"cuda-drivers-{branch}"
    gone = displaced(facts, branch, is_open)
    locks = tuple(old for old in gone if "pinning" in old)
    others = tuple(old for old in gone if old not in locks)
    is_older = (branch,) < version(driver_version(facts))[:1]
    return [
        *repository.debian_components(facts, "contrib"),
        *(step for step in repository.network(facts, catalogue) if step != repository.GUARD),
        repository.NO_GUARD,
        *apt_headers(facts),
        Packages("apt", (f"nvidia-driver-pinning-{branch}",), locks, driver=True),
        Packages("apt", (name,), others, driver=True, options=("--allow-downgrades",) if is_older else ()),
    ]


def with_dnf(facts: Facts, catalogue: Catalogue, branch: int, is_open: bool) -> list[Step]:
    system, name = facts.system, catalogue.repository

    def dnf(*arguments: str, undo: tuple[str, ...] = ()) -> Run:
        return Run(("dnf", "-y", *arguments), root=True, driver=True, undo=("dnf", "-y", *undo) if undo else ())

    steps = repository.network(facts, catalogue)
    if name.startswith("rhel"):  # DKMS is in EPEL
        rebuilt = system.distros[0] in ("rocky", "almalinux", "centos")
        steps.append(Packages("dnf", ("epel-release",)) if rebuilt else Tell("DKMS needs the EPEL repository."))
    steps.append(Packages("dnf", (*package_names(system, "kernel_headers"), "kernel-headers")))
    packages: tuple[str, ...] = ("nvidia-open",) if is_open else ("cuda-drivers",)
    if "streams" in catalogue.row:
        reset, stream = ("module", "reset", "nvidia-driver"), f"nvidia-driver:{branch}-{'open' if is_open else 'dkms'}"
        if facts.kernel.packages:
            steps.append(dnf(*reset))
        steps.append(dnf("module", "enable", stream, undo=reset))
    else:
        pattern = f"*nvidia*{branch}*"
        if name.startswith("rhel"):
            steps.append(Packages("dnf", ("python3-dnf-plugin-versionlock",)))
        steps.append(dnf("versionlock", "add", pattern, undo=("versionlock", "delete", pattern)))
        packages = packages if is_open else ("kmod-nvidia-latest-dkms", "nvidia-driver", "nvidia-driver-cuda")
    options = ("--allowerasing",) if facts.kernel.packages else ()
    return [*steps, Packages("dnf", packages, driver=True, options=options)]


def from_ubuntu(facts: Facts, catalogue: Catalogue, need: Requirement) -> Iterator[Route]:
    """ubuntu-drivers picks the signed modules that match the kernel, and the package that keeps them coming."""
    branch = min(catalogue.table["driver"]["ubuntu"], need.last)
    if facts.system.codename in ("bionic", "focal") and branch > 470:  # their archives stopped before that branch
        branch = 470 if need.first <= 470 else 0
    if not branch:
        return
    is_open = need.open and branch >= FIRST_OPEN
    flavour = "-open" if is_open else ""
    steps: list[Step] = []
    if "ubuntu-drivers" not in facts.system.programs:
        steps.append(Packages("apt", ("ubuntu-drivers-common",)))
    if facts.hardware.switches:
        server = f"nvidia:{branch}-server{flavour}"
        steps.append(Packages("ubuntu-drivers", (server,), driver=True, options=("--gpgpu",)))
        steps.append(Packages("apt", (f"nvidia-utils-{branch}-server",), driver=True))
    else:
        steps.append(Packages("ubuntu-drivers", (f"nvidia:{branch}{flavour}",), driver=True))
    yield Route(branch, is_open, steps, signed=True)


def from_debian(facts: Facts, catalogue: Catalogue, need: Requirement) -> Iterator[Route]:
    """Debian's branch stays the same for the life of a release."""
    if need.only_open:
        return
    for name, branch in catalogue.table["driver"].get(facts.system.codename, {}).items():
        steps: list[Step] = [
            *repository.debian_components(facts, "contrib", "non-free", "non-free-firmware"),
            *apt_headers(facts),
            Packages("apt", (name,), displaced(facts, branch, False), driver=True),
        ]
        yield Route(branch, False, steps)
