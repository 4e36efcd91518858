"""What a Python framework takes from outside its own wheels: a compiler, or the CUDA libraries."""

from __future__ import annotations

from cudadoctor import recipes
from cudadoctor.compat.drivers import driver_level
from cudadoctor.compat.toolkits import is_compatible
from cudadoctor.facts import Facts
from cudadoctor.facts.python import Framework
from cudadoctor.facts.toolchain import DEFAULT_LINK, Toolkit
from cudadoctor.rule import Finding, error, rule, warning
from cudadoctor.steps import Fix, SetVariable, advice, fix
from cudadoctor.support.versions import dotted

from ..shared import together
from .common import A_GPU, PYTHON, suited, where


def of_its_major(facts: Facts, framework: Framework) -> Toolkit | None:
    return next((toolkit for toolkit in facts.toolchain.toolkits if toolkit.release[0] == framework.cuda[0]), None)


def torch_toolkit(facts: Facts) -> Toolkit | None:
    """The one that torch builds extensions with."""
    chain = facts.toolchain
    named = next((name for name in ("CUDA_HOME", "CUDA_PATH") if facts.system.env.get(name)), "")
    if chain.active and not named:
        return chain.active
    return next((one for one in chain.toolkits if one.root == chain.homes.get(named or DEFAULT_LINK)), None)


def for_extensions(facts: Facts, torch: Framework) -> Finding | None:
    toolkit, active = torch_toolkit(facts), facts.toolchain.active
    if not toolkit or torch.cuda[0] in (toolkit.release[0], active and active.release[0]):
        return None  # where only CUDA_HOME is wrong, toolkit.mixed says so
    if not is_compatible(facts, toolkit):
        return None  # the toolkit has to go anyway
    from cudadoctor.recipes import python

    if other := of_its_major(facts, torch):
        repair: Fix | None = recipes.installed.put_first(facts, other)
    else:
        repair = python.build(facts, torch, driver_level(facts), major=toolkit.release[0])
    release = dotted(torch.cuda)
    return warning(
        f"{torch} works, but it would build extensions with {toolkit}, and it refuses another major version.",
        where(facts, torch),
        fix=repair or advice(f"Install CUDA {release} beside it: cudadoctor install {release}"),
    )


def supply(facts: Facts, framework: Framework) -> Fix:
    from cudadoctor.recipes import python

    if any(name.startswith("libcudnn") for name in framework.absent):
        for other in facts.python.frameworks:
            if any(one.name == "cudnn" and not one.foreign for one in other.libraries):
                return advice(
                    f"{other.title} needs the cuDNN that is here: give {framework.title} its own environment."
                )
    if framework.emptied:  # removing a wheel that shared their files took those too, and pip does not notice
        pins = [f"{wheel.name}=={wheel.version}" for wheel in framework.emptied]
        names = [wheel.name for wheel in framework.emptied]
        return python.repair(facts, framework, "Install again the wheels whose files are gone.", pins, names)
    toolkit = of_its_major(facts, framework)
    if toolkit and toolkit.runtime in framework.absent and not any("cudnn" in name for name in framework.absent):
        step = SetVariable("LD_LIBRARY_PATH", toolkit.lib, "prepend")
        return fix(f"Add the libraries of {toolkit} to the search path.", step)
    return python.fitting(facts, framework)


def without_libraries(facts: Facts, framework: Framework) -> Finding:
    return error(
        f"{framework} needs {', '.join(framework.absent)}, which the loader cannot find, so it cannot use the GPU.",
        f"the toolkit here is {facts.toolchain.active}" if other_major(facts, framework) else "",
        where(facts, framework),
        fix=supply(facts, framework),
    )


def other_major(facts: Facts, framework: Framework) -> bool:
    """It counts on a toolkit's libraries, and the toolkit is not the one that it was built for."""
    active = facts.toolchain.active
    toolkit_own = any(not name.startswith(("libcudnn", "libnccl")) for name in framework.absent)
    return bool(active and toolkit_own and framework.name != "torch" and active.release[0] != framework.cuda[0])


@rule("python.toolkit-mismatch", PYTHON, after=A_GPU)
def toolkit_mismatch(facts: Facts) -> Finding | None:
    """A framework and the toolkit are of different major versions of CUDA.

    PyTorch brings its own libraries, so for it this matters only when an extension is compiled. CuPy, ONNX Runtime,
    TensorFlow and JAX, installed without their CUDA extras, load the toolkit's, whose names carry the major version.
    """
    return together(
        for_extensions(facts, framework) if framework.name == "torch" else without_libraries(facts, framework)
        for framework in suited(facts)
        if framework.name == "torch" or other_major(facts, framework)
    )


@rule("python.library-missing", PYTHON, after=A_GPU)
def library_missing(facts: Facts) -> Finding | None:
    """A framework needs CUDA libraries that are not installed.

    Only PyTorch brings them unasked. The others have an extra that does, such as `tensorflow[and-cuda]`, and without
    it most fall back to the CPU. ONNX Runtime finds such wheels after `import torch` or `onnxruntime.preload_dlls()`.
    """
    lacking = [one for one in suited(facts) if one.absent and one.native and not other_major(facts, one)]
    active = facts.toolchain.active if lacking else None
    if active and active.runtime not in facts.loader.libraries and active.layout == "nvidia":  # path.library says so
        lacking = [one for one in lacking if one.cuda[0] != active.release[0] or "libcudnn" in " ".join(one.absent)]
    return together(without_libraries(facts, framework) for framework in lacking)
