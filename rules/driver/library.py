"""Whether programs load the real libcuda."""

from __future__ import annotations

from cudadoctor.facts import Facts
from cudadoctor.rule import RUN, Finding, error, rule
from cudadoctor.support.versions import version

from ..shared import cuinit, is_compat, reached_through, unlist

SMALLEST_DRIVER = 1 << 20  # a real libcuda is many megabytes, and the stub some tens of kilobytes


@rule("driver.stub-library", RUN, after=("gpu.passthrough", "container.no-gpu"))
def stub_library(facts: Facts) -> Finding | None:
    """Programs load the toolkit's stub in place of the driver.

    The stub libcuda in a toolkit's `stubs` folder is there to link against on machines with no driver. On the
    run-time search path it answers every call with error 34, while nvidia-smi still works.
    """
    cuda, library = facts.cuda, facts.cuda.library
    if not library or cuda.starts:
        return None
    unasked_and_small = cuda.code is None and library.entry and not library.version and library.size < SMALLEST_DRIVER
    if not (cuda.code == 34 or "/stubs/" in library.real or unasked_and_small):
        return None
    return error(
        f"Programs load {library.path}, a stub for linking, in place of the driver. Every CUDA call fails.",
        reached_through(facts, library),
        cuinit(facts),
        fix=lambda: unlist(facts, library),
    )


@rule("driver.compat-library", RUN, after=("driver.stub-library", "driver.not-loaded"))
def compat_library(facts: Facts) -> Finding | None:
    """A forward-compatibility libcuda is loaded where it cannot work.

    The cuda-compat package lets a data-centre GPU run a newer CUDA on an older kernel module. It fails on GeForce
    cards (error 804), and whenever it is older than the module (error 803).
    """
    library, module, code = facts.cuda.library, facts.kernel.loaded, facts.cuda.code
    if not library or not is_compat(library) or facts.cuda.starts:
        return None
    older = bool(module and library.version and version(library.version) < version(module.version))
    in_wsl = facts.system.platform == "wsl"  # where it looks for a Linux module that is never there
    if code not in (803, 804) and not (code is None and older) and not in_wsl:
        return None
    why = (
        f"is older than the kernel module {module.version}" if module and older else "this GPU and driver do not accept"
    )
    return error(
        f"Programs load the compatibility library {library.real}, which {why}. CUDA cannot start.",
        reached_through(facts, library),
        cuinit(facts),
        fix=lambda: unlist(facts, library),
    )
