"""A toolkit that fits the machine, from choosing it to a shell that can use it."""

from __future__ import annotations

import os
from collections.abc import Iterator

from cudadoctor.compat.compilers import compiles_with
from cudadoctor.compat.drivers import driver_level, driver_version
from cudadoctor.compat.toolkits import unsupported_gpus
from cudadoctor.facts import Facts
from cudadoctor.facts.toolchain import Toolkit
from cudadoctor.recipes import compiler, driver, methods, repository
from cudadoctor.recipes.catalogue import ROOTLESS, Catalogue, Impossible, Order
from cudadoctor.recipes.choice import Judge, nearest
from cudadoctor.recipes.systems import add_flags, manager, use_toolkit
from cudadoctor.steps import Fix, SetVariable, Step, Tell, advice, fix
from cudadoctor.support.tables import table
from cudadoctor.support.versions import Version, dotted, version

NO_TOOLKIT = {
    "macos": "NVIDIA's last toolkit for macOS was 10.2, for macOS 10.13, and no later Mac can run CUDA. "
    "Build and run on a Linux or Windows machine.",
    "jetson": "A Jetson's toolkit and driver come with JetPack. Install the one that matches /etc/nv_tegra_release.",
}


def fitting(facts: Facts) -> Fix:
    try:
        return plan(facts, Catalogue(facts.system, Order()))
    except Impossible as refusal:
        return advice(str(refusal))


def plan(facts: Facts, catalogue: Catalogue) -> Fix:
    """One fix, so that a failure anywhere takes all of it back."""
    order = catalogue.order
    if facts.system.platform in NO_TOOLKIT:
        raise Impossible(NO_TOOLKIT[facts.system.platform])
    coming = driver.planned(facts, catalogue) if order.driver else None
    judge = judge_for(facts, catalogue, coming.branch if coming else 0)
    had = installed(facts, catalogue, judge, order.release) if len(order.release) > 1 else None
    method, release = ("", had.release) if had else choose(facts, catalogue, judge)
    if had := had or installed(facts, catalogue, judge, release):
        method, release = "", had.release

    steps, toolkit = ([], had) if had else methods.steps_for(method, release, facts, catalogue)
    if twin := next((kit for kit in facts.toolchain.toolkits if not had and same_place(kit, toolkit)), None):
        if twin.layout != toolkit.layout and method in ROOTLESS:
            raise Impossible(f"{twin} was installed by another method. Use it, or remove it first: `cudadoctor undo`.")
        if not twin.missing and not catalogue.lacks_libraries(twin):
            steps, toolkit, had = [], twin, twin
        elif method == "conda":  # creating it again would wipe it first
            steps = [methods.conda_step(release, catalogue)._replace(prefix="", environment=twin.root)]
    if had:
        summary = f"Use {had}, which is installed already."
    else:
        origin = methods.source(method, catalogue)
        why = f" from {origin}" if len(order.release) > 1 else f", {judge.reason(release, origin)}"
        summary = f"Install CUDA {dotted(release)}{why}."
    steps += ready(facts, toolkit, method in ROOTLESS, order.libraries)
    if not judge.in_full(release):
        steps.append(Tell(f"With {judge.driver}, build with the -arch that `cudadoctor flags` prints."))
    if not order.driver:
        return fix(summary, *steps)
    first = driver.with_companions(facts, catalogue, coming)
    steps = [*first.steps, *(step for step in steps if step not in first.steps)]
    if coming and coming.own_repository:
        steps = [step for step in steps if step != repository.GUARD]
    return fix(f"{first.summary} {summary}", *sorted(steps, key=lambda step: isinstance(step, Tell)))


def installed(facts: Facts, catalogue: Catalogue, judge: Judge, least: Version) -> Toolkit | None:
    """A toolkit that is here already and is as good as the one that would be installed."""
    order = catalogue.order
    good = [
        kit
        for kit in facts.toolchain.toolkits
        if kit.release >= least and kit.release[: len(order.release)] == order.release
        if not kit.missing
        and not kit.unlinkable
        and not unsupported_gpus(facts, kit)
        and not judge.objection(kit.release)
        if not catalogue.lacks_libraries(kit)
    ]
    best = max(good, key=lambda kit: (kit == facts.toolchain.active, kit.version), default=None)
    return None if order.method else best


def same_place(one: Toolkit, other: Toolkit) -> bool:
    return one.root.partition("/nvidia/cu")[0] == other.root.partition("/nvidia/cu")[0] and one.release == other.release


def judge_for(facts: Facts, catalogue: Catalogue, branch: int) -> Judge:
    """A driver that is absent, or wrong for the GPU, is judged as the one that should take its place."""
    if not branch and driver.is_ours(facts) and not driver.suits(facts):
        branch = driver.expected_branch(facts, catalogue)
    if branch:
        return Judge(facts, f"driver {branch}", driver.level_of(branch))
    return Judge(facts, f"driver {driver_version(facts)}".strip(), driver_level(facts))


def usable_methods(facts: Facts, catalogue: Catalogue) -> list[str]:
    system = facts.system
    own = [manager(system)] if manager(system) and (system.root or "sudo" in system.programs) else []
    return [method for method in (*own, *ROOTLESS, "winget") if not methods.obstacle(method, facts, catalogue)]


def choose(facts: Facts, catalogue: Catalogue, judge: Judge) -> tuple[str, Version]:
    """The first method with a release that the driver serves in full; failing that, the nearest that runs."""
    wanted, given = catalogue.order.release, catalogue.order.method
    usable = usable_methods(facts, catalogue)
    if given and (obstacle := methods.obstacle(given, facts, catalogue)):
        raise Impossible(f"--method {given} cannot be used here: {obstacle}. Try --method {usable[0]}.")

    def offers(among: list[str]) -> Iterator[tuple[str, list[Version]]]:
        for method in among:
            yield method, [release for release in catalogue.releases(method) if not judge.objection(release)]

    seen: list[tuple[str, Version]] = []
    for method, releases in offers([given] if given else usable):
        seen += [(method, release) for release in releases]
        named = [release for release in releases if release[: len(wanted)] == wanted]
        if best := max((release for release in named if release == wanted or judge.in_full(release)), default=()):
            return method, best
    if runs := [offer for offer in seen if offer[1][: len(wanted)] == wanted]:
        return min(runs, key=lambda offer: offer[1])

    others = [(method, release) for method, releases in offers(usable if given else []) for release in releases]
    exact = [offer for offer in others if offer[1][: len(wanted)] == wanted]
    raise Impossible(refusal(catalogue, judge, exact or seen or others))


def refusal(catalogue: Catalogue, judge: Judge, possible: list[tuple[str, Version]]) -> str:
    wanted, given = catalogue.order.release, catalogue.order.method
    where = methods.source(given, catalogue) if given else f"the sources for {catalogue.system.name}"
    aim = (*wanted, 0)[:2] if wanted else max(catalogue.releases(given), default=()) if given else ()
    objection = judge.objection(aim) if aim else ""
    problem = objection or f"There is no {f'CUDA {dotted(wanted)}' if wanted else 'fitting toolkit'} in {where}"
    if not wanted and not given and not possible:
        problem += ": no release there builds for every GPU, runs on the driver and is within the project's range"
    hint = " With --driver, the plan brings that driver." * (
        "needs driver" in objection and driver.is_ours(judge.facts)
    )
    if not possible:
        return f"{problem}.{hint}"
    served = [release for _, release in possible if judge.in_full(release)] or [release for _, release in possible]
    release = nearest(wanted, served) if wanted else max(served)
    method = next(method for method, offered in possible if offered == release)
    command = f"cudadoctor install {dotted(release)}" + f" --method {method}" * bool(given)
    return f"{problem}.{hint} The nearest that is possible: {command}"


def ready(facts: Facts, toolkit: Toolkit, rootless: bool, libraries: bool) -> list[Step]:
    """What a new shell needs to compile, link and start a program."""
    env, steps = facts.system.env, list[Step]()
    if facts.system.platform == "windows":  # the installer sets the variables
        return [] if facts.toolchain.compiler else [Tell("nvcc also needs Visual Studio's C++ build tools.")]
    if toolkit.home == "/usr":  # the package brings its own compiler, and nvcc lands on PATH
        active = facts.toolchain.active
        return [*use_toolkit(facts, toolkit).steps] if active and active.root != toolkit.root else []
    if toolkit == facts.toolchain.active:
        return host_compiler(facts, toolkit)
    steps.append(SetVariable("PATH", os.path.join(toolkit.root, "bin"), "prepend"))
    steps += [SetVariable(name, toolkit.root) for name in ("CUDA_HOME", *["CUDA_PATH"] * ("CUDA_PATH" in env))]
    steps += [SetVariable("CUDACXX", toolkit.nvcc)] * ("CUDACXX" in env)
    if rootless and (libraries or toolkit.layout == "nvidia"):
        steps.append(SetVariable("LD_LIBRARY_PATH", toolkit.lib, "prepend"))
    return steps if toolkit.layout == "distro" else steps + host_compiler(facts, toolkit)


def host_compiler(facts: Facts, toolkit: Toolkit) -> list[Step]:
    """A toolkit that is still to come is judged by the tables."""
    chain, system, steps = facts.toolchain, facts.system, list[Step]()
    rows = [row for row in table("releases")["release"] if version(row["cuda"]) <= toolkit.release]
    if not toolkit.limits and rows:
        toolkit = toolkit._replace(limits={"gcc": (0, rows[-1]["gcc"])})
    if not (chain.compiler and chain.links and compiles_with(toolkit, chain.compiler)):
        if not (system.root or "sudo" in system.programs):  # leaves it no package manager to call
            facts = facts._replace(system=system._replace(distros=()))
        steps += compiler.supported(facts, toolkit).steps
    clash = any(
        system.glibc >= version(row["glibc"]) and toolkit.release < version(row["mended"])
        for row in table("installing")["glibc"]
    )
    return steps + [add_flags("NVCC_APPEND_FLAGS", "-isystem", toolkit.include)] * (
        clash and not toolkit.system_headers
    )
