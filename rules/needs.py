"""Whether the machine has what the project's cudadoctor.toml asks for."""

from __future__ import annotations

from cudadoctor import recipes
from cudadoctor.compat.drivers import driver_version
from cudadoctor.compat.gpus import gpu_line
from cudadoctor.compat.toolkits import is_compatible
from cudadoctor.facts import Facts
from cudadoctor.facts.driver import Gpu
from cudadoctor.facts.wants import Wants, within
from cudadoctor.recipes.systems import use_toolkit
from cudadoctor.rule import BUILD, RUN, Finding, error, rule, warning
from cudadoctor.steps import Fix, advice
from cudadoctor.support.versions import version

from .gpu import has_gpu
from .shared import set_at

USABLE = 0.97  # of a card's memory: the driver reports a little less than the box does


def toolkit_within_range(facts: Facts) -> Fix:
    chain, wants = facts.toolchain, facts.wants
    installed = [
        toolkit for toolkit in chain.toolkits if wants.allows_toolkit(toolkit.release) and is_compatible(facts, toolkit)
    ]
    if installed:
        return use_toolkit(facts, max(installed, key=lambda toolkit: (toolkit.layout != "pip", toolkit.version)))
    modules = [module for module in chain.modules if wants.allows_toolkit(version(module.rpartition("/")[2]))]
    return advice(f"Run: module load {modules[-1]}") if modules else recipes.install_toolkit(facts)


@rule("needs.toolkit", BUILD)
def toolkit(facts: Facts) -> Finding | None:
    """The toolkit is not a release that the project allows.

    `toolkit` in the project's cudadoctor.toml gives the range. Toolkits live side by side, so the repair puts one
    within the range first on PATH, and installs one only when there is none.
    """
    wants = facts.wants
    if not wants.toolkit:
        return None
    chain = facts.toolchain
    candidates = [chain.active] if chain.active else chain.toolkits
    if any(wants.allows_toolkit(candidate.release) for candidate in candidates):
        return None
    if not chain.toolkits and not chain.modules and "build" in wants.need:
        return None  # toolkit.missing says so
    seen = f"nvcc is {chain.active}" if chain.active else "no such toolkit is on PATH"
    return error(
        f"The project needs CUDA {wants.toolkit}, but {seen}.",
        f"{wants.file} states the range",
        *(f"{other} is installed" for other in chain.toolkits if other != chain.active),
        set_at(facts, "PATH", "cuda"),
        fix=toolkit_within_range(facts),
    )


@rule("needs.driver", RUN, after=("driver.failed",))
def driver(facts: Facts) -> Finding | None:
    """The driver is not a version that the project allows.

    `driver` in the project's cudadoctor.toml gives the range. Replacing a driver takes `--driver` and a reboot.
    """
    wants = facts.wants
    if not wants.driver:
        return None
    found, source = driver_version(facts), f"{wants.file} states the range"
    if not version(found):
        message = f"The project needs driver {wants.driver}, and this driver does not tell its version."
        return warning(message, source, fix=advice("Compare the range with the version that nvidia-smi prints."))
    if within(wants.driver, version(found)):
        return None
    own = facts.system.platform == "linux" and not facts.system.container
    return error(
        f"The project needs driver {wants.driver}, but this one is {found}.",
        source,
        fix=recipes.install_driver(facts) if own else advice(f"Install a driver {wants.driver} on the host system."),
    )


def qualifies(gpu: Gpu, wants: Wants) -> bool:
    return gpu.capability >= wants.capability and gpu.memory >= wants.memory * USABLE


@rule("needs.gpu", RUN)
def gpu(facts: Facts) -> Finding | None:
    """The GPUs are too few, too old or too small for the project.

    `gpus`, `capability` and `memory` in the project's cudadoctor.toml give the least that will do. Only the GPUs
    that CUDA programs can see count, and a weaker one beside enough good ones does no harm.
    """
    wants = facts.wants
    if not (wants.gpus or wants.capability or wants.memory):
        return None
    if not facts.cuda.starts and (has_gpu(facts) or "run" in wants.need):
        return None  # the reason why CUDA does not start is the error
    needed, found = wants.gpus or 1, sum(qualifies(gpu, wants) for gpu in facts.cuda.gpus)
    if found >= needed:
        return None
    limits = (
        f"compute capability {wants.capability / 10} or later" * bool(wants.capability),
        f"{wants.memory / 2**30:.1f} GiB of memory" * bool(wants.memory),
    )
    kind = f" with {' and '.join(filter(None, limits))}" * any(limits)
    selection = facts.system.env.get("CUDA_VISIBLE_DEVICES")
    hidden = selection is not None and len(facts.hardware.cards) > len(facts.cuda.gpus)
    return error(
        f"The project needs {needed} GPU{'s' * (needed > 1)}{kind}, and CUDA sees {found or 'none'}.",
        f"{wants.file} states the need",
        facts.cuda.gpus and f"it sees {gpu_line(facts)}",
        hidden and f"CUDA_VISIBLE_DEVICES={selection!r} hides others",
        fix=advice(
            "Widen CUDA_VISIBLE_DEVICES, or ask the scheduler for more GPUs."
            if hidden
            else "Use a machine that has such GPUs, or pass `--need build` where the project is only built."
        ),
    )
