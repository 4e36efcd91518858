"""Whether each Python framework is a build for this GPU and this driver."""

from __future__ import annotations

from cudadoctor.compat.drivers import driver_level, driver_runs, driver_version, first_branch
from cudadoctor.compat.gpus import gpus
from cudadoctor.facts import Facts
from cudadoctor.facts.python import TITLES, Framework
from cudadoctor.rule import Finding, error, info, rule, warning
from cudadoctor.steps import advice
from cudadoctor.support.versions import dotted

from ..shared import together
from .common import A_GPU, PYTHON, another_build, by_ptx, hopeless, left_out, suited, targets, where


@rule("python.missing", PYTHON)
def missing(facts: Facts) -> Finding | None:
    """The Python environment has no GPU framework.

    This matters only under `--need python`. Most often the framework is in another environment than the active one.
    """
    python = facts.python
    if "python" not in facts.wants.need or python.frameworks:
        return None
    step = "Activate the environment that has the framework, name it with --python, or install the framework here."
    if not python.executable:
        return error("There is no Python on PATH, so no Python framework can run.", fix=advice(step))
    return error(
        f"{python.executable} has none of {', '.join(TITLES.values())}, so no Python code can use a GPU through them.",
        python.site_packages and f"it imports from {python.site_packages[-1]}",
        fix=advice(step),
    )


def not_for_cuda(facts: Facts, framework: Framework) -> Finding:
    message = f"{framework.title} is a {framework.build} build, so it cannot use the {gpus(facts)[0].name}."
    if suited(facts) or any(other.build == "CUDA" and not other.cuda for other in facts.python.frameworks):
        return info(message, where(facts, framework), fix=another_build(facts, framework))
    chosen = framework.package in ("onnxruntime", "tensorflow-cpu")  # by name, and often as another's dependency
    report = warning if chosen else error
    return report(message, where(facts, framework), fix=another_build(facts, framework), stops=True)


@rule("python.cpu-build", PYTHON, after=A_GPU)
def cpu_build(facts: Facts) -> Finding | None:
    """A framework was built without CUDA.

    No driver or toolkit changes that: the package has to be replaced. Beside another framework that does use the
    GPU, a CPU build is usually a dependency or a choice, and is only noted.
    """
    plain = [framework for framework in facts.python.frameworks if framework.build not in ("CUDA", "")]
    return together(not_for_cuda(facts, framework) for framework in plain if gpus(facts))


def unsupported(facts: Facts, framework: Framework) -> Finding | None:
    unserved = sorted(left_out(facts, framework), key=lambda gpu: by_ptx(framework, gpu))
    if not unserved:
        return None
    gpu, built = unserved[0], targets(facts, framework)
    slow = by_ptx(framework, gpu)
    effect = "it falls back on PTX, which starts slowly and can fail" if slow else "its kernels cannot run on it"
    listed = framework.architectures or framework.name == "torch"
    return (error if hopeless(facts, framework) else warning)(
        f"{framework} has no code for the {gpu.name} (sm_{gpu.capability}), so {effect}.",
        f"it has code for {' '.join(f'sm_{target}' for target in built)}" if listed else f"it needs sm_{min(built)}",
        where(facts, framework),
        fix=another_build(facts, framework, other=True),
    )


@rule("python.gpu-unsupported", PYTHON, after=(*A_GPU, "driver.gpu-unsupported"))
def gpu_unsupported(facts: Facts) -> Finding | None:
    """A framework has no code for this GPU.

    It goes both ways: Blackwell needs a build for CUDA 12.8 or later, and builds for CUDA 13 have dropped Maxwell,
    Pascal and Volta. torch.cuda.is_available() is True all the same, and the first kernel fails.
    """
    return together(unsupported(facts, framework) for framework in facts.python.frameworks)


def ahead_of_driver(facts: Facts, framework: Framework) -> Finding | None:
    level = driver_level(facts)
    if driver_runs(level, framework.cuda) or hopeless(facts, framework):
        return None
    branch = first_branch(framework.cuda)
    return error(
        f"Driver {driver_version(facts)} serves CUDA {dotted(level)}, so {framework} cannot use the GPU.",
        branch and f"CUDA {dotted(framework.cuda)} needs driver {branch} or later",
        where(facts, framework),
        fix=another_build(facts, framework, other=True),
    )


@rule("python.driver-too-old", PYTHON, after=("driver.version-mismatch", "wsl.linux-driver"))
def driver_too_old(facts: Facts) -> Finding | None:
    """A framework was built for a later CUDA than the driver serves.

    Only the major number counts: a build for CUDA 12.8 runs on a driver for 12.2, and a build for 13 does not. A
    plain `pip install` takes the newest build without looking at the driver. Another build needs no root.
    """
    return together(ahead_of_driver(facts, framework) for framework in facts.python.frameworks if framework.cuda)
