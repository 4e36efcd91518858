"""A project's own settings, and the variables that steer builds, against what this machine has."""

from __future__ import annotations

import os

from cudadoctor.compat.toolkits import is_compatible
from cudadoctor.facts import Facts
from cudadoctor.facts.project import Cache, Program
from cudadoctor.facts.toolchain import Toolkit
from cudadoctor.rule import BUILD, SEVERITIES, Finding, error, rule, warning
from cudadoctor.steps import Fix, Run, SetVariable, Tell, advice, fix

from . import phrases
from .shared import set_at

WITH_FLAGS = "`cudadoctor flags --for cmake` prints the settings that work here."


def together(found: list[Finding]) -> Finding | None:
    """Several files with the same kind of fault make one finding, whose fix mends them all."""
    if len(found) < 2:
        return found[0] if found else None
    first, *rest = sorted(found, key=lambda finding: SEVERITIES.index(finding.severity))
    fixes = [finding.fix for finding in (first, *rest) if finding.fix]
    summary = " ".join(dict.fromkeys(each.summary for each in fixes if not isinstance(each.steps[0], Tell)))
    steps = dict.fromkeys(step for each in fixes for step in each.steps)
    evidence = (*first.evidence, *(f"also: {finding.message}" for finding in rest))
    return first._replace(evidence=evidence, fix=fix(summary or fixes[0].summary, *steps))


def toolkit_of(facts: Facts, compiler: Program) -> Toolkit | None:
    chain = facts.toolchain
    if chain.command in (compiler.value, compiler.real):
        return chain.active
    return next((toolkit for toolkit in chain.toolkits if toolkit.nvcc == compiler.real), None)


def gone(cache: Cache) -> Program | None:
    return next((named for named in (cache.compiler, cache.host_compiler) if named and not named.real), None)


def set_aside(facts: Facts, caches: list[Cache]) -> Fix:
    """CMake keeps a second record of its compiler, and drops that only when it finds no cache."""
    move, back = (("cmake", "-E", "rename"),) * 2 if facts.system.platform == "windows" else (("mv",), ("mv", "-n"))
    moves = (Run((*move, c.path, f"{c.path}.stale"), undo=(*back, f"{c.path}.stale", c.path)) for c in caches)
    return fix("Set the cache aside, so that the next `cmake` starts afresh; give it your -D options again.", *moves)


def wrong_variable(facts: Facts, toolkit: Toolkit) -> Finding | None:
    project = facts.project
    wrong = [named for named in project.variables if not named.real]
    if not wrong:
        return None
    steps = [
        SetVariable(named.name, facts.toolchain.command)
        if named.name == "CUDACXX"
        else SetVariable(named.name, facts.system.env[named.name], "unset")
        for named in wrong
    ]
    blocked = project.uses_cmake and all(map(gone, project.caches))
    return (error if blocked else warning)(
        f"{wrong[0].name} is {wrong[0].value!r}, which is no program, so CMake cannot configure a CUDA project.",
        *(set_at(facts, named.name) for named in wrong),
        fix=fix(f"Have CMake use {toolkit}.", *steps),
        stops=False,
    )


def stale_cache(facts: Facts, toolkit: Toolkit) -> Finding | None:
    caches = facts.project.caches
    stale = [cache for cache in caches if gone(cache)]
    named = gone(stale[0]) if stale else None
    if not named:
        return None
    never = named.value.endswith("NOTFOUND")  # CUDA may be optional there, so the build may well succeed
    seen = "records that CMake found no CUDA compiler" if never else f"names {named.value}, which is gone"
    return (warning if never or len(stale) < len(caches) else error)(
        f"{stale[0].path} {seen}, so that folder builds no CUDA code.",
        f"{toolkit} is installed",
        *(f"{cache.path} is stale too" for cache in stale[1:]),
        fix=set_aside(facts, stale),
        stops=False,
    )


def unfit(facts: Facts, toolkit: Toolkit) -> Finding | None:
    """The toolkit that CMake was given is still installed, and the machine has outgrown it."""

    def outgrown(named: Program) -> Toolkit | None:
        other = toolkit_of(facts, named)
        return other if other and not is_compatible(facts, other) and is_compatible(facts, toolkit) else None

    def found(source: str, other: Toolkit, remedy: Fix) -> Finding:
        message = f"{source} has CMake use {other}, which does not suit this GPU or driver. {toolkit} does."
        return warning(message, set_at(facts, source), fix=remedy)

    renew = fix(f"Have CMake use {toolkit}.", SetVariable("CUDACXX", facts.toolchain.command))
    caches = [(cache, outgrown(cache.compiler)) for cache in facts.project.caches if not gone(cache)]
    return together(
        [found(named.name, other, renew) for named in facts.project.variables if (other := outgrown(named))]
        + [found(cache.path, other, set_aside(facts, [cache])) for cache, other in caches if other]
    )


def hard_coded(facts: Facts, toolkit: Toolkit) -> Finding | None:
    lines = [line for file in facts.project.build_files for line in file.dead]
    if not lines:
        return None
    first, path = lines[0], lines[0].text.partition("=")[2]
    right = facts.toolchain.command if "nvcc" in os.path.basename(path) else toolkit.home
    return warning(
        f"{first.path} names {path}, which this machine does not have, so the build does not find CUDA.",
        *lines,
        fix=advice(
            f"On line {first.number}, write {right} in its place. {WITH_FLAGS * facts.project.uses_cmake}".strip()
        ),
    )


@rule(
    "cmake.cuda-compiler",
    BUILD,
    after=("toolkit.not-on-path",),
    says=(
        *phrases.NO_CUDA_COMPILER,
        "the cuda compiler identification is unknown",
        "could not find compiler set in environment variable cudacxx",
        "could not find compiler set in environment variable cudahostcxx",
        "could not find the compiler specified in the environment variable cuda",
        "cmake_cuda_compiler not set, after enablelanguage",
        "the cmake_cuda_compiler*is not a full path",
        "nvcc*is not a full path",
        "failed to detect a default cuda architecture",
        "cmake_cuda_architectures must be non-empty if set",
        "no cuda toolset found",
        "looking for a cuda compiler - notfound",
        "buildcustomizations/cuda*.props",
        "the cuda toolkit*directory '' does not exist",
        "cuda*.targets*msb4023",
    ),
    may_say=(
        *phrases.NO_NVCC_THERE,
        "cmakecudacompilerid.cu*failed",
        "check for working cuda compiler*broken",
        "could not find nvcc executable",
        "failed to find nvcc",
        "could not find cudatoolkit",
    ),
    hints=("cmake_cuda_compiler|cmakedeterminecuda|cmaketestcuda|enable_language(cuda",),
)
def cuda_compiler(facts: Facts) -> Finding | None:
    """CMake is pointed at a CUDA compiler that is not there, or does not suit the machine.

    CMake asks CUDACXX once, and then believes CMakeCache.txt for good, through any upgrade of the toolkit. A build
    script that names its author's toolkit fails in the same way. With a Visual Studio generator, CMake also needs the
    toolkit's Visual Studio integration; Ninja does not.
    """
    toolkit, judges = facts.toolchain.active, (wrong_variable, stale_cache, unfit, hard_coded)
    return together([found for judge in judges if toolkit and (found := judge(facts, toolkit))])
