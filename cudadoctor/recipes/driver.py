"""A driver that fits the GPUs: its branch, its module's flavour, and what belongs beside it."""

from __future__ import annotations

import re
from typing import NamedTuple

from cudadoctor.compat.drivers import driver_level, driver_runs, driver_version, first_branch
from cudadoctor.compat.gpus import family
from cudadoctor.facts import Facts
from cudadoctor.recipes import repository
from cudadoctor.recipes.catalogue import Catalogue, Impossible, Order
from cudadoctor.recipes.driver_packages import Need, Route, routes
from cudadoctor.recipes.systems import manager
from cudadoctor.steps import REBOOT, Fix, Packages, Run, Step, Tell, advice, fix
from cudadoctor.support.tables import table
from cudadoctor.support.versions import Version, version

FIRST_OPEN = 515
UNBOUNDED = 9999
START_FABRIC = Run(
    ("systemctl", "enable", "nvidia-fabricmanager"),
    root=True,
    driver=True,
    undo=("systemctl", "disable", "nvidia-fabricmanager"),
)


class Planned(NamedTuple):
    branch: int
    own_repository: bool  # it comes from NVIDIA's
    fix: Fix


def elsewhere(facts: Facts) -> str:
    """Why no driver is installed on this system, if none may be."""
    system = facts.system
    if system.container:
        return "A container uses its host's driver: install or update it there."
    return {
        "wsl": "WSL uses the Windows driver: install or update it in Windows, from https://www.nvidia.com/drivers.",
        "windows": "Install the driver from https://www.nvidia.com/drivers.",
        "jetson": "A Jetson's driver comes with JetPack.",
        "macos": "macOS has no current NVIDIA driver.",
    }.get(system.platform, "" if facts.hardware.cards else "There is no NVIDIA GPU here, so no driver is needed.")


def is_ours(facts: Facts) -> bool:
    return not elsewhere(facts)


def level_of(branch: int) -> Version:
    """Nothing for a branch that is newer than the tables."""
    rows = table("releases")["release"]
    served = [version(row["cuda"]) for row in rows if row["branch"] <= branch <= rows[-1]["branch"]]
    return max(served, default=())


def need_of(facts: Facts, release: Version = ()) -> Need:
    families = [family(card) for card in facts.hardware.cards]
    first = max(found.first_branch for found in families)
    last = min(found.last_branch or UNBOUNDED for found in families)
    flavours = {found.module for found in families} - {""}
    if first > last or len(flavours) > 1:
        names = " and ".join(sorted({found.name for found in families}))
        raise Impossible(f"No one driver serves both {names} GPUs. Move one kind to another machine.")
    wanted = first_branch((*release, 0)[:2]) if release else 0
    return Need(max(first, wanted if wanted <= last else 0), last, "proprietary" not in flavours, "open" in flavours)


def suits(facts: Facts) -> bool:
    """A driver is installed, and its branch and flavour serve the GPUs."""
    branch, module = version(driver_version(facts))[:1], facts.kernel.loaded or facts.kernel.on_disk
    if facts.cuda.starts and len(facts.cuda.gpus) >= len(facts.hardware.cards):
        return True
    if not branch or not module or not facts.cuda.library:
        return False
    families = [family(card) for card in facts.hardware.cards]
    return facts.cuda.starts or all(
        found.first_branch <= branch[0] <= (found.last_branch or UNBOUNDED)
        and found.module in ("", "open" if module.open else "proprietary")
        for found in families
    )


def expected_branch(facts: Facts, catalogue: Catalogue) -> int:
    try:
        return best_route(facts, catalogue).branch
    except Impossible:
        return min((found.last_branch for found in map(family, facts.hardware.cards) if found.last_branch), default=0)


def best_route(facts: Facts, catalogue: Catalogue) -> Route:
    need, wants = need_of(facts, catalogue.order.release), facts.wants
    for route in routes(facts, catalogue, need):
        if need.first <= route.branch <= need.last and wants.allows_driver(route.branch):
            return route
    span = f"branch {need.last}" if need.last < UNBOUNDED else f"branch {max(need.first, FIRST_OPEN)} or later"
    span += f", within {wants.driver}" * bool(wants.driver)
    where = "https://www.nvidia.com/drivers"
    if manager(facts.system) == "pacman" and need.last == 580:
        where = "the AUR (nvidia-580xx-dkms and nvidia-580xx-utils)"
    elif "opensuse-leap" in facts.system.distros:
        where = f"the repository https://download.nvidia.com/opensuse/leap/{facts.system.release}/"
    raise Impossible(
        f"Install the {'open' if need.open else 'proprietary'} driver of {span} from {where}: "
        f"cudadoctor knows no package of it for {facts.system.name}."
    )


def replacement(facts: Facts, catalogue: Catalogue) -> Planned:
    kernel, route = facts.kernel, best_route(facts, catalogue)
    if kernel.runfile:
        raise Impossible(
            "The installed driver came from a runfile, which packages cannot replace and undo could not bring back. "
            "Remove it with `sudo nvidia-uninstall`, then run `cudadoctor install --driver`."
        )
    steps = [*route.steps]
    if facts.hardware.switches:
        steps += [fabric_package(facts, route.branch, "", route.own_repository), START_FABRIC]
    if kernel.signatures_enforced and not route.signed:
        key = "/var/lib/shim-signed/mok/MOK.der" if "ubuntu" in facts.system.distros else "/var/lib/dkms/mok.pub"
        enrol = f"Secure Boot is on: run `sudo mokutil --import {key}`, and choose Enroll MOK as the machine boots."
        steps.append(Tell(enrol, then="reboot"))
    names = " and ".join(sorted({family(card).name for card in facts.hardware.cards}))
    summary = f"Install the {'open' if route.open else 'proprietary'} driver of branch {route.branch}, for {names}"
    summary += f", in place of {driver_version(facts)} and its libraries." if kernel.packages else "."
    return Planned(route.branch, route.own_repository, fix(summary, *steps, REBOOT))


def fitting(facts: Facts) -> Fix:
    try:
        return advice(why) if (why := elsewhere(facts)) else replacement(facts, Catalogue(facts.system, Order())).fix
    except Impossible as refusal:
        return advice(str(refusal))


def planned(facts: Facts, catalogue: Catalogue) -> Planned | None:
    """For `install --driver`. A driver that serves the GPUs, the project and the release asked for is left in peace."""
    release, branch = catalogue.order.release, version(driver_version(facts))[:1]
    if not is_ours(facts):
        return None
    allowed = not branch or facts.wants.allows_driver(branch[0])
    if suits(facts) and allowed and (not release or driver_runs(driver_level(facts), (*release, 0)[:2])):
        return None
    return replacement(facts, catalogue)


def with_companions(facts: Facts, catalogue: Catalogue, coming: Planned | None) -> Fix:
    if why := elsewhere(facts):
        return fix(why)
    base = coming.fix if coming else fix(f"Keep driver {driver_version(facts)}.")
    programs, steps = facts.system.programs, [*base.steps]
    if not coming and facts.hardware.switches and "nv-fabricmanager" not in programs:
        steps += [*fabric_manager(facts, catalogue).steps, START_FABRIC]
    if "docker" in programs and "nvidia-ctk" not in programs:
        steps += [step for step in container_toolkit(facts, catalogue) if step not in steps]
    return fix(base.summary, *steps)


def fabric_package(facts: Facts, branch: int, exact: str, own_repository: bool) -> Step:
    """Without an exact version it is the branch's newest, like the driver that comes with it."""
    if manager(facts.system) == "apt":
        name = "nvidia-fabricmanager" + f"-{branch}" * (branch < 580 or not own_repository)
        return Packages("apt", (name + f"={exact}*" * bool(exact),), driver=True)
    name = "nvidia-fabricmanager" if branch >= 580 else "nvidia-fabric-manager"
    return Packages(manager(facts.system), (f"{name}-{exact or f'{branch}.*'}",), driver=True)


def fabric_manager(facts: Facts, catalogue: Catalogue | None = None) -> Fix:
    try:
        catalogue, exact = catalogue or Catalogue(facts.system, Order()), driver_version(facts)
    except Impossible as refusal:
        return advice(str(refusal))
    if elsewhere(facts) or not exact or not catalogue.repository or manager(facts.system) == "zypper":
        return advice(
            f"On the host, install nvidia-fabricmanager at exactly the driver's version {exact}".strip() + "."
        )
    ubuntus = any(re.fullmatch(r"nvidia-(utils|driver)-\d+-server.*", name) for name in facts.kernel.packages)
    source = [] if ubuntus else repository.network(facts, catalogue)
    package = fabric_package(facts, version(exact)[0], exact, not ubuntus)
    return fix(f"Install the fabric manager {exact}.", *source, package)


def container_toolkit(facts: Facts, catalogue: Catalogue) -> list[Step]:
    """Restarting Docker stops its containers, so that is left to the person."""
    system, own = facts.system, catalogue.table["containers"]
    if manager(system) != "pacman" and not catalogue.repository:
        return [Tell("For GPUs in Docker, install nvidia-container-toolkit.")]
    source = [] if manager(system) == "pacman" else repository.network(facts, catalogue)
    if not catalogue.row.get("containers", True):
        url, key = f"{own['base']}/stable/deb/$(ARCH)", f"{own['base']}/gpgkey"
        source = repository.apt_source(catalogue, "nvidia-container-toolkit", url, key, own["fingerprint"])
    return [
        *source,
        Packages(manager(system), ("nvidia-container-toolkit",)),
        Run(("nvidia-ctk", "runtime", "configure", "--runtime=docker"), root=True),
        Tell("When no container is running, restart Docker: sudo systemctl restart docker"),
    ]
