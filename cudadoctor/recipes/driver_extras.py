"""What belongs beside a driver: the fabric manager and the container toolkit."""

from __future__ import annotations

import re

from cudadoctor.compat.distributions import manager, package_names
from cudadoctor.compat.drivers import driver_version, why_no_driver_here
from cudadoctor.facts import Facts
from cudadoctor.recipes import repository
from cudadoctor.recipes.catalogue import Catalogue, Impossible, Order
from cudadoctor.steps import Fix, Packages, Run, Step, Tell, advice, fix
from cudadoctor.support.versions import version

START_FABRIC = Run(
    ("systemctl", "enable", "nvidia-fabricmanager"),
    root=True,
    driver=True,
    undo=("systemctl", "disable", "nvidia-fabricmanager"),
)


def fabric_package(facts: Facts, branch: int, exact: str, own_repository: bool) -> Step:
    """Without an exact version it is the branch's newest, like the driver that comes with it."""
    if manager(facts.system) == "apt":
        name = "nvidia-fabricmanager" if branch >= 580 and own_repository else f"nvidia-fabricmanager-{branch}"
        return Packages("apt", (f"{name}={exact}*" if exact else name,), driver=True)
    name = "nvidia-fabricmanager" if branch >= 580 else "nvidia-fabric-manager"
    return Packages(manager(facts.system), (f"{name}-{exact or f'{branch}.*'}",), driver=True)


def fabric_manager(facts: Facts, catalogue: Catalogue | None = None) -> Fix:
    try:
        catalogue, exact = catalogue or Catalogue(facts.system, Order()), driver_version(facts)
    except Impossible as refusal:
        return advice(str(refusal))
    if why_no_driver_here(facts) or not exact or not catalogue.repository or manager(facts.system) == "zypper":
        return advice(
            f"On the host, install nvidia-fabricmanager at exactly the driver's version {exact}".strip() + "."
        )
    ubuntus = any(re.fullmatch(r"nvidia-(utils|driver)-\d+-server.*", name) for name in facts.kernel.packages)
    source = [] if ubuntus else repository.network(facts, catalogue)
    package = fabric_package(facts, version(exact)[0], exact, not ubuntus)
    return fix(f"Install the fabric manager {exact}.", *source, package)


def container_toolkit(facts: Facts, catalogue: Catalogue) -> list[Step]:
    """Restarting Docker stops its containers, so that is left to the person."""
    system = facts.system
    install: list[Step]
    if names := package_names(system, "own_container_toolkit"):
        install = [Packages(manager(system), names)]
    elif catalogue.repository:
        install = [*container_source(facts, catalogue), Packages(manager(system), ("nvidia-container-toolkit",))]
    else:
        return [Tell("For GPUs in Docker, install nvidia-container-toolkit.")]
    return [
        *install,
        Run(("nvidia-ctk", "runtime", "configure", "--runtime=docker"), root=True),
        Tell("When no container is running, restart Docker: sudo systemctl restart docker"),
    ]


def container_source(facts: Facts, catalogue: Catalogue) -> list[Step]:
    if catalogue.row.get("containers", True):
        return repository.network(facts, catalogue)
    own = catalogue.table["containers"]
    url, key = f"{own['base']}/stable/deb/$(ARCH)", f"{own['base']}/gpgkey"
    return repository.apt_source(catalogue, "nvidia-container-toolkit", url, key, own["fingerprint"])
