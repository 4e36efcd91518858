"""Whether the driver runs what the toolkit builds."""

from __future__ import annotations

from cudadoctor import recipes
from cudadoctor.compat.drivers import driver_level, driver_runs, driver_version, first_branch
from cudadoctor.compat.gpus import family
from cudadoctor.compat.toolkits import (
    toolkit_in_use,
)
from cudadoctor.facts import Facts
from cudadoctor.rule import Finding, error, rule
from cudadoctor.support.versions import dotted

from ..shared import has_gpu, noting

SOUND_LIBCUDA = ("driver.version-mismatch", "wsl.linux-driver")


def newer_driver(facts: Facts, branch: int) -> str:
    """The other way out, unless that driver would drop a GPU."""
    last = min((found.last_branch for found in map(family, facts.hardware.cards) if found.last_branch), default=0)
    if not branch or 0 < last < branch or facts.system.platform == "jetson":
        return ""
    driver = "the driver"
    if facts.system.platform == "wsl":
        driver = "the driver in Windows"
    elif facts.system.container:
        driver = "the driver on the host"
    span = f"branch {last}, this GPU's last" if last else f"{branch} or later"
    return f"Or keep this toolkit, and upgrade {driver} to {span}."


@rule("driver.too-old", ("run",), after=("toolkit.mixed", "toolkit.gpu-unsupported", *SOUND_LIBCUDA))
def driver_too_old(facts: Facts) -> Finding | None:
    """The driver is too old for the toolkit.

    From CUDA 11 a driver runs machine code from every release of its own major version, and none from a later one.
    The CUDA version in nvidia-smi is this limit, not an installed toolkit. Data-centre GPUs can go past it with
    cuda-compat.
    """
    toolkit = toolkit_in_use(facts)
    if not toolkit or not has_gpu(facts):
        return None
    level = driver_level(facts)
    if driver_runs(level, toolkit.release):
        return None
    branch = first_branch(toolkit.release)
    return error(
        f"The driver serves CUDA {dotted(level)}, so nothing built with {toolkit} can run.",
        driver_version(facts) and f"the driver is {driver_version(facts)}",
        branch and f"CUDA {dotted(toolkit.release)} needs driver {branch} or later",
        fix=lambda: noting(recipes.toolkit.install_compatible(facts), newer_driver(facts, branch)),
    )
