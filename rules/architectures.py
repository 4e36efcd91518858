"""The lists of GPUs that builds are told to compile for."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from cudadoctor.compat.drivers import driver_level
from cudadoctor.compat.gpus import gpus
from cudadoctor.compat.targets import (
    NVCC_TARGET,
    Target,
    TargetList,
    from_setting,
    targets_for_gpus,
    to_cmake,
    to_nvcc,
    to_torch,
)
from cudadoctor.compat.toolkits import architectures, default_architecture, unsupported_gpus
from cudadoctor.facts import Facts
from cudadoctor.facts.toolchain import Toolkit
from cudadoctor.rule import Finding, rule, warning
from cudadoctor.steps import EditLine, Fix, SetVariable, advice, fix

from . import phrases
from .project import together, toolkit_of
from .shared import set_at

TORCH = "TORCH_CUDA_ARCH_LIST"
RETIRED = (20, 21, 30, 32, 35, 37, 50, 52, 53, 60)  # a log that names one more likely has an old list than an old GPU
OLD_DEFAULTS = ("30", "52", "75")  # what CMake has written into caches when nobody chose


class Choice(NamedTuple):
    """One list of targets."""

    source: str  # a variable or a file
    settings: tuple[str, ...]  # each NAME=LIST, or nvcc's flags
    toolkit: Toolkit  # that will be given it
    evidence: tuple[object, ...]

    @property
    def asked(self) -> TargetList:
        parts = [from_setting(setting) for setting in self.settings]
        targets = tuple(target for part in parts for target in part.targets)
        return TargetList(targets, tuple(word for part in parts for word in part.malformed), any(p.open for p in parts))


def choices(facts: Facts) -> Iterator[Choice]:
    chain, env, project = facts.toolchain, facts.system.env, facts.project
    if not chain.active:
        return
    for_cmake = next((toolkit_of(facts, named) for named in project.variables if named.name == "CUDACXX"), None)
    for_torch = next((toolkit for toolkit in chain.toolkits if toolkit.root == chain.homes.get("CUDA_HOME")), None)
    variables = {"CUDAARCHS": for_cmake, TORCH: for_torch, "NVCC_PREPEND_FLAGS": None, "NVCC_APPEND_FLAGS": None}
    for name, toolkit in variables.items():
        if env.get(name):
            whole = f"{name}={env[name]}"
            settings = tuple(re.findall(NVCC_TARGET, env[name])) if name.startswith("NVCC") else (whole,)
            yield Choice(name, settings, toolkit or chain.active, (whole, set_at(facts, name)))
    overridden = any(file.chooses_targets and file.path.endswith("CMakeLists.txt") for file in project.build_files)
    for cache in project.caches:
        line, toolkit = cache.architectures, toolkit_of(facts, cache.compiler)
        if line and toolkit:
            defaults = (str(default_architecture(toolkit)), *OLD_DEFAULTS * overridden)
            if line.text.partition("=")[2] not in defaults:
                yield Choice(cache.path, (line.text,), toolkit, (line,))
    if all(file.targets or not file.chooses_targets for file in project.build_files):
        for file in filter(lambda file: file.targets, project.build_files):
            yield Choice(file.path, tuple(line.text for line in file.targets), chain.active, file.targets[:4])


def rewritten(choice: Choice, right: tuple[Target, ...]) -> Fix:
    """What the list asks for stays where it can be built, since it may be meant for other machines."""
    name, _, value = choice.settings[0].partition("=")
    known, spell = architectures(choice.toolkit), to_torch if name == TORCH else to_cmake
    replaced = {target.number for target in right}

    def stays(word: str) -> bool:
        asked = from_setting(f"{name}={word}")
        return not asked.malformed and all(t.number in known and t.number not in replaced for t in asked.targets)

    if name.startswith("-"):
        new = " ".join(to_nvcc(right))
    else:
        new = ";".join(filter(None, [*filter(stays, re.split(r"[;\s]+", value)), spell(right)]))
    if not new:
        return advice(f"In {choice.source}, list the GPUs that the program is for; `nvcc --list-gpu-code` has them.")
    if choice.source == name:
        return fix(f"Build for {new}.", SetVariable(name, new))
    if choice.source.endswith("CMakeCache.txt"):
        return fix(f"Build for {new}.", EditLine(choice.source, choice.settings[0], f"{name}={new}"))
    return advice(f"In {choice.source}, ask for {new} instead, and rebuild.")


def fault(facts: Facts, choice: Choice) -> str:
    asked, toolkit = choice.asked, choice.toolkit
    if asked.malformed:
        form = "8.6;9.0" if choice.settings[0].startswith(TORCH) else "86;90"
        return f"holds {asked.malformed[0]!r}, which is not of the form {form}, so the build stops"
    known = architectures(toolkit) if asked.targets else ()
    if refused := [target for target in asked.targets if known and target.number not in known]:
        return f"asks for sm_{refused[0]}, which {toolkit} cannot build, so the build stops"
    if asked.open or not asked.targets or unsupported_gpus(facts, toolkit):
        return ""
    level = driver_level(facts)
    ptx_works = not level or level >= toolkit.release
    present = [gpu for gpu in gpus(facts) if gpu.capability and not gpu.estimated]
    if not present or any(target.runs_on(gpu.capability, ptx_works) for target in asked.targets for gpu in present):
        return ""
    names, gpu = ", sm_".join(dict.fromkeys(map(str, asked.targets))), present[0]
    return f"builds only for sm_{names}, so its kernels do not run on the {gpu.name} (sm_{gpu.capability})"


def uses_cutlass(facts: Facts) -> bool:
    found = facts.project.cutlass
    return "cutlass" in facts.wants.need or bool(found and found.origin == "project")


@rule(
    "build.wrong-arch",
    ("build", "cutlass"),
    after=("toolkit.mixed", "toolkit.gpu-unsupported"),
    says=(
        *(f"unsupported gpu architecture '{kind}_{old}" for kind in ("compute", "sm") for old in RETIRED),
        *(f"value 'sm_{old}' is not defined for option 'gpu-" for old in RETIRED),
        "unsupported gpu architecture 'compute_native'",
        "unknown cuda arch (",
        "unknown cuda architecture name",
        "cuda_architectures is empty for target",
        "cmake_cuda_architectures*is not one of the following",
        "has no device code compatible with cuda arch",
        "requires .target sm_",
        "not supported on .target 'sm_",
    ),
    may_say=(
        *phrases.NO_SUCH_TARGET,
        *phrases.NO_KERNEL_IMAGE,
        "named symbol not found",
        'no instance of overloaded function "atomicadd" matches',
    ),
    hints=(
        "nvcc|ptxas|nvrtc sm_|compute_ unsupported|not~supported|unknown|invalid",
        "cuda_arch|cuda~arch",
    ),
)
def wrong_arch(facts: Facts) -> Finding | None:
    """The build is told to compile for the wrong GPUs.

    The toolkit serves this GPU, but CUDAARCHS, TORCH_CUDA_ARCH_LIST, a CMake cache or a build file leaves it out, or
    names a target that the toolkit does not have. Machine code runs only within its major version; PTX also runs on
    newer GPUs, if the driver is as new as the toolkit. `cuobjdump --list-elf` shows what a binary holds.
    """
    found = []
    for choice in choices(facts):
        if problem := fault(facts, choice):
            right = targets_for_gpus(facts, choice.toolkit, uses_cutlass(facts))
            found.append(warning(f"{choice.source} {problem}.", *choice.evidence, fix=rewritten(choice, right)))
    return together(found)


@rule(
    "cutlass.hopper",
    ("cutlass",),
    after=("cutlass.toolkit",),
    says=(
        "arch conditional mma instruction used without targeting",
        "without cute_arch_mma_sm90a_enabled",
        "wgmma*not supported on .target 'sm_90'",
        "setmaxnreg*not supported on .target 'sm_90'",
    ),
)
def hopper(facts: Facts) -> Finding | None:
    """CUTLASS is built for Hopper as 90, not 90a.

    Hopper's tensor-core instructions exist only in the target 90a. CUTLASS's kernels for them compile for plain 90
    too, and fail when they are launched.
    """
    if not uses_cutlass(facts) or all(gpu.capability != 90 for gpu in gpus(facts)):
        return None
    found = []
    for choice in choices(facts):
        if {str(target) for target in choice.asked.targets if target.number == 90} == {"90"}:
            message = f"{choice.source} asks for sm_90 and not sm_90a, so CUTLASS's Hopper kernels fail when launched."
            found.append(
                warning(message, *choice.evidence, fix=rewritten(choice, targets_for_gpus(facts, choice.toolkit, True)))
            )
    return together(found)
