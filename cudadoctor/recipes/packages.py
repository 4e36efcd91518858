"""Steps of the system's own package manager."""

from __future__ import annotations

from collections.abc import Iterable

from cudadoctor.compat.distributions import manager, package_names
from cudadoctor.facts.system import System
from cudadoctor.steps import Packages, Step, Tell
from cudadoctor.support.versions import Version, dotted


def install(system: System, role: str, description: str, **values: object) -> Step:
    """`role` is one of rules/tables/packages.toml. Where it has no package, the person is told what to install."""
    names = package_names(system, role, **values)
    return Packages(manager(system), names) if names else Tell(f"Install {description}.")


def install_toolkit(system: System, release: Version) -> Step:
    """From NVIDIA's repository, once the system has that."""
    dashed = dotted(release).replace(".", "-")
    return install(system, "toolkit", f"cuda-toolkit-{dashed}", release=dashed)


def remove_driver(system: System, names: Iterable[str]) -> Step:
    if not manager(system):
        return Tell(f"Remove these packages: {' '.join(names)}")
    return Packages(manager(system), remove=tuple(names), driver=True)
