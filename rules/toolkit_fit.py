"""Whether what the toolkit builds can run on this GPU and this driver."""

from __future__ import annotations

from cudadoctor import recipes
from cudadoctor.compat.drivers import driver_level, driver_runs, driver_version, first_branch
from cudadoctor.compat.gpus import code_runs, family
from cudadoctor.compat.toolkits import (
    architecture_flags,
    architectures,
    default_architecture,
    has_dropped_every_gpu,
    is_compatible,
    toolkit_in_use,
    unsupported_gpus,
)
from cudadoctor.facts import Facts
from cudadoctor.recipes.systems import use_toolkit
from cudadoctor.rule import Finding, error, rule, warning
from cudadoctor.steps import advice
from cudadoctor.support.versions import dotted

from . import phrases
from .shared import noting

SOUND_LIBCUDA = ("driver.version-mismatch", "wsl.linux-driver")


@rule(
    "toolkit.gpu-unsupported",
    ("run",),
    after=("toolkit.mixed",),
    says=(
        *phrases.NO_SUCH_TARGET,
        "invalid value for --gpu-architecture",
        "sm_*is not a recognized processor for this target",
        "ptxas fatal*sm_*not defined for option",
    ),
    may_say=phrases.NO_KERNEL_IMAGE,
    hints=("nvcc|ptxas|nvrtc sm_|compute_ unsupported|not~supported|unknown|invalid",),
)
def gpu_unsupported(facts: Facts) -> Finding | None:
    """The toolkit cannot build for this GPU.

    CUDA 12 dropped Kepler, and CUDA 13 dropped Maxwell, Pascal and Volta, although their last driver reports 13.0.
    A GPU newer than the toolkit can still run its PTX, after a slow start and without the new instructions.
    """
    toolkit = toolkit_in_use(facts)
    left_out = unsupported_gpus(facts, toolkit) if toolkit else []
    if not toolkit or not left_out:
        return None
    gpu, targets, hopeless = left_out[0], architectures(toolkit), has_dropped_every_gpu(facts, toolkit)
    effect = (
        "nothing that it builds runs on it" if gpu.capability < min(targets) else "only code for older GPUs runs on it"
    )
    fitting = [other for other in facts.toolchain.toolkits if is_compatible(facts, other)]
    return (error if hopeless else warning)(
        f"{toolkit} has no target for the {gpu.name} (sm_{gpu.capability}), so {effect}.",
        f"it builds for sm_{min(targets)} to sm_{max(targets)}",
        fix=use_toolkit(facts, fitting[0]) if fitting else recipes.install_toolkit(facts),
    )


def newer_driver(facts: Facts, branch: int) -> str:
    """The other way out, unless that driver would drop a GPU."""
    last = min((found.last_branch for found in map(family, facts.hardware.cards) if found.last_branch), default=0)
    if not branch or 0 < last < branch or facts.system.platform == "jetson":
        return ""
    place = " in Windows" if facts.system.platform == "wsl" else " on the host" * bool(facts.system.container)
    span = f"branch {last}, this GPU's last" if last else f"{branch} or later"
    return f"Or keep this toolkit, and upgrade the driver{place} to {span}."


@rule(
    "driver.too-old",
    ("run",),
    after=("toolkit.gpu-unsupported", *SOUND_LIBCUDA),
    says=(
        35,
        36,
        222,
        "unsatisfied condition: cuda>=",
        "please update your driver to a newer version",
        "was built for nvidia driver release*or later",
        "is older than the ptx compiler version",
        "is older than the ptxas cuda version",
        "your nvidia driver is too old or missing",
        "[222] call to culink",
        "please update your driver",
        "requires*nvidia driver*or newer",
        "driver does not support the required nvenc",
        "cuda driver version*is less than",
        "the minimum required nvidia driver",
        "ptx was compiled with an unsupported toolchain",
        "application ptx input*unsupported .version",
    ),
    may_say=(
        804,
        *phrases.OLD_FOR_TORCH,
        200,
        phrases.NEWER_PTX,
        *phrases.NO_DEVICE,
        "libcuda.so*undefined symbol",
        "undefined symbol: cutensormap",
        "undefined symbol: cugetprocaddress",
        218,
    ),
    hints=("driver cuda|nvidia old|insufficient|update|upgrade|newer|at~least|minimum",),
)
def driver_too_old(facts: Facts) -> Finding | None:
    """The driver is too old for the toolkit.

    From CUDA 11 a driver runs machine code from every release of its own major version, and none from a later one.
    The CUDA version in nvidia-smi is this limit, not an installed toolkit. Data-centre GPUs can go past it with
    cuda-compat.
    """
    toolkit, level = toolkit_in_use(facts), driver_level(facts)
    if not toolkit or driver_runs(level, toolkit.release):
        return None
    branch = first_branch(toolkit.release)
    return error(
        f"The driver serves CUDA {dotted(level)}, so nothing built with {toolkit} can run.",
        driver_version(facts) and f"the driver is {driver_version(facts)}",
        branch and f"CUDA {dotted(toolkit.release)} needs driver {branch} or later",
        fix=noting(recipes.install_toolkit(facts), newer_driver(facts, branch)),
    )


@rule(
    "toolkit.default-arch",
    ("run",),
    after=("driver.too-old",),
    may_say=(
        222,
        *phrases.NO_KERNEL_IMAGE,
        "requires .target sm_",
        'identifier "__hadd" is undefined',
        'identifier "__dp4a" is undefined',
        "name must be a namespace name*nvcuda",
    ),
    says=('no instance of overloaded function "atomicadd" matches',),
)
def default_arch(facts: Facts) -> Finding | None:
    """Kernels built without -arch do not run.

    By default nvcc builds machine code for an old GPU, plus PTX that the driver compiles for the real one. A driver
    older than the toolkit cannot read that PTX. The launch then fails in silence unless the program checks for errors.
    """
    chain, level = facts.toolchain, facts.cuda.level
    toolkit = chain.active
    chosen = any(flag.startswith(("-arch", "-gencode", "--gpu-arch", "--generate-code")) for flag in chain.flags)
    if not toolkit or not facts.cuda.starts or chosen:
        return None
    default = default_architecture(toolkit)
    tried = {trial.name: trial for trial in facts.trials if trial.stage == "run"}
    failed = "default" in tried and not tried["default"].passed and "native" in tried and tried["native"].passed
    for gpu in facts.cuda.gpus:
        ptx_fails = level < toolkit.release or gpu.capability < default
        if failed or (ptx_fails and not code_runs([default], gpu.capability)):
            return warning(
                f"Kernels built without -arch silently do not run on the {gpu.name}.",
                f"nvcc builds for sm_{default} by default, and the GPU is sm_{gpu.capability}",
                f"the driver serves CUDA {dotted(level)}, and cannot read later PTX" * (level < toolkit.release),
                failed and tried["default"].output,
                fix=advice(
                    f"Pass {' '.join(architecture_flags(facts, toolkit))} to nvcc; `cudadoctor flags` prints it."
                ),
            )
    return None
