"""What the rules about Python frameworks have in common."""

from __future__ import annotations

from cudadoctor.compat.drivers import driver_level, driver_runs
from cudadoctor.compat.gpus import code_runs, gpus
from cudadoctor.compat.toolkits import release_architectures
from cudadoctor.facts import Facts
from cudadoctor.facts.driver import Gpu
from cudadoctor.facts.python import Framework
from cudadoctor.facts.wants import Ability
from cudadoctor.steps import Fix
from cudadoctor.support.tables import table

PYTHON: tuple[Ability, ...] = ("python",)
A_GPU = ("gpu.passthrough", "container.no-gpu")  # without one, no build is better than another


def where(facts: Facts, framework: Framework) -> str:
    return f"{facts.python.executable} imports it from {framework.site}" if framework.site else ""


def another_build(facts: Facts, framework: Framework, other: bool = False) -> Fix:
    from cudadoctor.recipes import python

    return python.fitting(facts, framework, other)


def targets(facts: Facts, framework: Framework) -> tuple[int, ...]:
    """What it has machine code for: by its files, or else by the tables. Empty where there is no need to know."""
    if framework.architectures or not framework.cuda:
        return framework.architectures
    if framework.name == "torch":
        from cudadoctor.recipes.python_torch import variants

        own = facts.system.platform != "jetson" and framework.installer != "conda"
        listed = variants(facts, framework.version).get(framework.cuda) if own else ()
        return listed or release_architectures(framework.cuda)
    # The others compile for the GPU that they find, so only an old one can be left out. No table is read for the rest.
    present = [gpu.capability for gpu in gpus(facts) if gpu.capability]
    if min(present, default=75) >= 75:
        return ()
    rows = [
        row for row in table("frameworks")["build"] if (row["name"], row["cuda"]) == (framework.name, framework.cuda[0])
    ]
    oldest = max([min(release_architectures((*framework.cuda, 0)), default=0), *(row.get("oldest", 0) for row in rows)])
    return tuple(sorted({oldest, *(capability for capability in present if capability >= oldest)}))


def left_out(facts: Facts, framework: Framework) -> list[Gpu]:
    built = targets(facts, framework)
    return [gpu for gpu in gpus(facts) if built and gpu.capability and not code_runs(built, gpu.capability)]


def by_ptx(framework: Framework, gpu: Gpu) -> bool:
    return any(target <= gpu.capability for target in framework.ptx)


def hopeless(facts: Facts, framework: Framework) -> bool:
    """It runs on none of the GPUs."""
    return 0 < sum(not by_ptx(framework, gpu) for gpu in left_out(facts, framework)) == len(gpus(facts))


def suited(facts: Facts) -> list[Framework]:
    """The CUDA builds that need no replacing, so that what else is wrong with them is a fault of its own."""
    return [
        framework
        for framework in facts.python.frameworks
        if framework.cuda and not hopeless(facts, framework) and driver_runs(driver_level(facts), framework.cuda)
    ]
