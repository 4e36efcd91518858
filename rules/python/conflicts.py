"""Whether the libraries and packages that a Python framework loads go together."""

from __future__ import annotations

import os
from collections.abc import Iterator

from cudadoctor.facts import Facts
from cudadoctor.facts.python import Companion, Framework, Loaded, Overlap
from cudadoctor.rule import Finding, error, rule, warning
from cudadoctor.steps import Fix, SetVariable, advice, fix
from cudadoctor.support.versions import dotted, version

from ..shared import reached_through, together
from .common import A_GPU, PYTHON, another_build, suited

EFFECTS = {  # each library's name in prose, and what an unfit copy does
    "cudnn": ("cuDNN", error, "convolutions and recurrent layers fail"),
    "nvJitLink": ("nvJitLink", error, "cuSPARSE does not load, and it fails to start on the GPU"),
    "nccl": ("NCCL", warning, "its import or its use of several GPUs can fail"),
    "cublasLt": ("cuBLASLt", warning, "matrix products can fail"),
}


def wheels(facts: Facts, framework: Framework, summary: str, wanted: list[str], remove: list[str]) -> Fix:
    from cudadoctor.recipes import python

    return python.repair(facts, framework, summary, wanted, remove)


def right_copy(facts: Facts, framework: Framework, library: Loaded) -> Fix:
    wheel, entry = library.wheel, library.copy.entry
    if library.preloaded:
        return advice(f"Take {library.copy.path} out of LD_PRELOAD.")
    clash = next((overlap for overlap in facts.python.overlaps if wheel in overlap.packages), None)
    if clash and not library.foreign:
        return keep_one(facts, framework, clash)
    steps = []
    if not wheel or version(wheel.version) < library.needs:
        name = wheel.name if wheel else f"nvidia-{library.name.lower()}-cu{framework.cuda[0]}"
        if not wheel and (library.name == "nvJitLink" or (library.foreign and not entry)):
            return another_build(facts, framework)
        bound = f"{name}>={dotted(library.needs)},<{library.needs[0] + 1}"
        steps.append(wheels(facts, framework, f"Install {name} {dotted(library.needs)} or later.", [bound], []))
    if entry:
        shadows = facts.loader.libraries.get(os.path.basename(library.copy.path), ())
        folders = dict.fromkeys([entry, *(copy.entry for copy in shadows if copy.real == library.copy.real)])
        removals = [SetVariable("LD_LIBRARY_PATH", folder, "remove") for folder in folders if folder]
        steps.append(fix(f"Take {entry} out of LD_LIBRARY_PATH.", *removals))
    if not steps:
        return advice(f"Put the lib folder of {wheel} first in LD_LIBRARY_PATH, for this environment only.")
    return Fix(" ".join(one.summary for one in steps), tuple(step for one in steps for step in one.steps))


def unfit_copy(facts: Facts, framework: Framework, library: Loaded) -> Finding | None:
    has, needs = library.version[:2], library.needs
    paired = library.name == "cublasLt"  # cuBLAS and cuBLASLt are halves of one library
    if not has or not needs or not ((library.copy.entry and has != needs) if paired else has < needs):
        return None
    name, report, effect = EFFECTS[library.name]
    return report(
        f"{framework.title} loads {name} {dotted(has)} but needs {dotted(needs)}, so {effect}.",
        f"it loads {library.copy.real}",
        "LD_PRELOAD names it" if library.preloaded else library.foreign and reached_through(facts, library.copy),
        library.foreign and library.wheel and f"that copy shadows the environment's {library.wheel}",
        fix=right_copy(facts, framework, library),
    )


def keep_one(facts: Facts, framework: Framework, overlap: Overlap) -> Fix:
    """Removing one takes the shared files with it, so all go, and the right one comes back."""
    keep = next((package for package in overlap.packages if package.name.endswith(f"-cu{framework.cuda[0]}")), None)
    if not keep:
        return another_build(facts, framework)
    rivals = {one.cuda[0] for one in facts.python.frameworks if one.cuda and one.name != "cupy"} - {framework.cuda[0]}
    if any(package.name.endswith(f"-cu{major}") for package in overlap.packages for major in rivals):
        return advice("Use builds for one CUDA throughout, or give each framework an environment of its own.")
    names = [package.name for package in overlap.packages]
    return wheels(facts, framework, f"Keep only {keep.name}.", [f"{keep.name}=={keep.version}"], names)


def overwritten(facts: Facts, framework: Framework, overlap: Overlap) -> Finding | None:
    names = [package.name for package in overlap.packages]
    listing = " and ".join(map(str, overlap.packages))
    seen = overlap.on_disk and f"the files on disk are those of {overlap.on_disk}"
    if framework.package in names:
        whole = overlap.on_disk == framework.package
        effect = "an upgrade or removal of one will break it" if whole else "it is not the build that was meant"
        message = f"{listing} install the same files of {framework.name}, so {effect}."
        return (warning if whole else error)(message, seen, fix=another_build(facts, framework))
    own = next((name for name in names if name.endswith(f"-cu{framework.cuda[0]}")), overlap.on_disk)
    if own == overlap.on_disk or framework.name == "cupy":
        return None
    message = f"{listing} install the same files, so {framework} can get a library made for another CUDA."
    return warning(message, seen, fix=keep_one(facts, framework, overlap))


def unmatched(facts: Facts, framework: Framework, companion: Companion) -> Finding | None:
    package = companion.package
    if framework.name == "jax":
        if version(companion.wants) == version(package.version):
            return None
        message = f"JAX's CUDA plugin is {companion.wants} but jaxlib is {package.version}, so JAX will not use it."
        return error(message, fix=another_build(facts, framework))
    report, effect = error, "importing it fails"
    if companion.wants and version(companion.wants)[:2] != version(framework.version)[:2]:
        built = f"PyTorch {companion.wants}"
    elif companion.cuda and companion.cuda[0] != framework.cuda[0]:
        built = f"CUDA {dotted(companion.cuda)}"
    elif companion.cpu_only:
        built, report, effect = "the CPU", warning, "its operators cannot use the GPU"
    else:
        return None
    message = f"{package} was built for {built} but is installed with {framework}, so {effect}."
    return report(message, fix=another_build(facts, framework))


def conflicts(facts: Facts, framework: Framework) -> Iterator[Finding | None]:
    yield from (unfit_copy(facts, framework, library) for library in framework.libraries)
    yield from (overwritten(facts, framework, overlap) for overlap in facts.python.overlaps)
    yield from (unmatched(facts, framework, companion) for companion in framework.companions)


@rule("python.library-conflict", PYTHON, after=A_GPU)
def library_conflict(facts: Facts) -> Finding | None:
    """A framework loads a library or a package that does not go with it.

    A folder in LD_LIBRARY_PATH can put an older cuDNN or nvJitLink in front of the wheel's. Whether it does depends on
    each library's own search path, so cudadoctor follows the loader's steps: a second copy that loses is no fault.
    Wheels also overwrite each other, as onnxruntime and onnxruntime-gpu do, and torchvision or JAX's plugin can be
    left behind by an upgrade.
    """
    untold = [one for one in facts.python.frameworks if one.build == "CUDA" and not one.cuda]  # for which CUDA
    rivals = [
        overwritten(facts, framework, overlap)
        for framework in untold
        for overlap in facts.python.overlaps
        if any(package.name == framework.package for package in overlap.packages)
    ]
    return together([*(found for framework in suited(facts) for found in conflicts(facts, framework)), *rivals])
