"""Whether what the toolkit builds can run on this GPU and this driver."""

from __future__ import annotations

from cudadoctor import recipes
from cudadoctor.compat.gpus import code_runs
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
from cudadoctor.rule import Finding, error, rule, warning
from cudadoctor.steps import Fix, advice
from cudadoctor.support.versions import dotted


def compatible_toolkit(facts: Facts) -> Fix:
    for toolkit in facts.toolchain.toolkits:
        if is_compatible(facts, toolkit):
            return recipes.installed.put_first(facts, toolkit)
    return recipes.toolkit.install_compatible(facts)


@rule("toolkit.gpu-unsupported", ("run",), after=("toolkit.mixed",))
def gpu_unsupported(facts: Facts) -> Finding | None:
    """The toolkit cannot build for this GPU.

    CUDA 12 dropped Kepler, and CUDA 13 dropped Maxwell, Pascal and Volta, although their last driver reports 13.0.
    A GPU newer than the toolkit can still run its PTX, after a slow start and without the new instructions.
    """
    toolkit = toolkit_in_use(facts)
    if not toolkit:
        return None
    unsupported = unsupported_gpus(facts, toolkit)
    if not unsupported:
        return None
    gpu, targets = unsupported[0], architectures(toolkit)
    is_dropped = gpu.capability < min(targets)
    effect = "nothing that it builds runs on it" if is_dropped else "only code for older GPUs runs on it"
    report = error if has_dropped_every_gpu(facts, toolkit) else warning
    return report(
        f"{toolkit} has no target for the {gpu.name} (sm_{gpu.capability}), so {effect}.",
        f"it builds for sm_{min(targets)} to sm_{max(targets)}",
        fix=lambda: compatible_toolkit(facts),
    )


@rule("toolkit.default-arch", ("run",), after=("toolkit.mixed", "driver.too-old"))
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
                level < toolkit.release and f"the driver serves CUDA {dotted(level)}, and cannot read later PTX",
                failed and tried["default"].output,
                fix=lambda: advice(
                    f"Pass {' '.join(architecture_flags(facts, toolkit))} to nvcc; `cudadoctor flags` prints it."
                ),
            )
    return None
