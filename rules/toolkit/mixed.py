"""Parts of different toolkits, in use together."""

from __future__ import annotations

import os

from cudadoctor import recipes
from cudadoctor.compat.compilers import compiles_with
from cudadoctor.compat.gpus import gpus
from cudadoctor.compat.toolkits import builds_nothing_that_runs, is_compatible, unsupported_gpus
from cudadoctor.facts import Facts
from cudadoctor.facts.toolchain import Toolkit
from cudadoctor.rule import BUILD, Finding, error, rule, warning
from cudadoctor.steps import Link, Packages, SetVariable, advice, fix
from cudadoctor.support.versions import dotted

from ..shared import set_at


def mixed_wheels(toolkit: Toolkit) -> Finding | None:
    """A newer cicc writes PTX that ptxas refuses, and the crt headers must be the compiler's own."""
    odd = {name: number for name, number in toolkit.parts.items() if number[:2] != toolkit.release}
    if not odd:
        return None
    pins = tuple(f"{name}=={dotted(toolkit.release)}.*" for name in odd)
    repair = advice(f"Install the wheels in {toolkit.root} again, with {' '.join(pins)}.")
    if toolkit.interpreter:
        repair = fix(f"Pin them to {dotted(toolkit.release)}.", Packages("pip", pins, program=toolkit.interpreter))
    fatal = any(odd.get(name, ())[:2] > toolkit.release for name in ("nvidia-nvvm", "nvidia-cuda-crt"))
    report = error if fatal else warning
    return report(
        f"nvcc is {dotted(toolkit.version)} but other wheels of its toolkit are of another release, "
        f"so {'kernels do not compile' if fatal else 'some builds fail'}.",
        *(f"{name} is {dotted(number)}" for name, number in odd.items()),
        fix=repair,
    )


def foreign_tools(toolkit: Toolkit) -> Finding | None:
    if not toolkit.foreign:
        return None
    names = [os.path.basename(path) for path in toolkit.foreign]
    links = [Link(f"{toolkit.root}/bin/{name}", f"/usr/bin/{name}", root=True) for name in names]
    return error(
        f"{toolkit} takes its tools from PATH, where {toolkit.foreign[0]} comes before its own, so builds fail.",
        *(f"{path} does not work with this release" for path in toolkit.foreign),
        fix=fix("Link its own tools where nvcc looks first.", *links),
    )


def shadowing(facts: Facts, active: Toolkit) -> Finding | None:
    chain = facts.toolchain
    others = [toolkit for toolkit in chain.toolkits if toolkit != active]
    if not others:
        return None
    is_useless = bool(gpus(facts)) and builds_nothing_that_runs(facts, active)
    if active.layout == "distro" and chain.compiler and not compiles_with(active, chain.compiler):
        obstacle = "the host compiler"
        others = [other for other in others if compiles_with(other, chain.compiler)]
    elif unsupported_gpus(facts, active):
        obstacle = "this GPU"
    elif is_useless:
        obstacle = "this driver"
    else:
        return None
    if not is_useless:  # then only a toolkit that the user has pointed at is one that they meant
        others = [other for other in others if other.on_path or other.root in chain.homes.values()]
    better = [other for other in others if is_compatible(facts, other)]
    if not better:
        return None
    newest = max(better, key=lambda toolkit: toolkit.version)
    return error(
        f"nvcc is {active}, which does not suit {obstacle}. It shadows {newest}, which does.",
        f"{chain.command} comes first on PATH",
        fix=lambda: recipes.installed.put_first(facts, newest),
    )


@rule("toolkit.mixed", BUILD, after=("toolkit.missing",))
def mixed(facts: Facts) -> Finding | None:
    """Parts of different toolkits are in use together.

    Toolkits side by side are fine. It goes wrong when one that does not suit the machine comes first on PATH, when
    CUDA_HOME and PATH name different releases, or when pip has taken nvcc's sibling wheels from a later release.
    """
    chain, active = facts.toolchain, facts.toolchain.active
    if not active or chain.detached:
        return None
    if found := mixed_wheels(active) or shadowing(facts, active) or foreign_tools(active):
        return found
    for name in ("CUDA_HOME", "CUDA_PATH"):
        named = next((toolkit for toolkit in chain.toolkits if toolkit.root == chain.homes.get(name)), active)
        if named.release != active.release:
            return warning(
                f"{name} names {named} but nvcc on PATH is {active}, so a build can mix the two.",
                set_at(facts, name),
                fix=fix(f"Set {name} to the toolkit on PATH.", SetVariable(name, active.home)),
            )
    return None
