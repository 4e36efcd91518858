"""Whether the loader finds the shared libraries that programs need."""

from __future__ import annotations

import os

from cudadoctor.compat.toolkits import is_compatible
from cudadoctor.facts import Facts
from cudadoctor.rule import RUN, Finding, error, info, rule, warning
from cudadoctor.steps import SetVariable, fix
from cudadoctor.support.versions import dotted

from .shared import has_gpu, off_path


@rule("path.library", RUN)
def library_path(facts: Facts) -> Finding | None:
    """The loader cannot find the toolkit's shared libraries, or the driver's.

    nvcc links the runtime statically, so a first program works. One that uses cuBLAS or the shared runtime builds,
    and then fails to start. Kubernetes, Colab, NixOS and WSL mount the driver in a folder of their own, which a
    script loses when it overwrites LD_LIBRARY_PATH.
    """
    if (stray := off_path(facts)) and has_gpu(facts):
        folder = os.path.dirname(stray.path)
        return error(
            f"The driver's libcuda.so.1 is in {folder}, where the loader does not look, so CUDA cannot start.",
            facts.cuda.unloadable,
            fix=fix("Add the folder to the library search path.", SetVariable("LD_LIBRARY_PATH", folder, "prepend")),
        )
    toolkit = facts.toolchain.active
    if not toolkit or not toolkit.runtime or toolkit.home == "/usr" or toolkit.runtime in facts.loader.libraries:
        return None
    others = [other for other in facts.toolchain.toolkits if other != toolkit]
    if any(is_compatible(facts, other) for other in others) and not is_compatible(facts, toolkit):
        return None  # it has to make way for that one
    folder, variable = toolkit.runtime_folder, facts.system.library_variable
    report = info if toolkit.layout in ("conda", "pip", "hpc-sdk") else warning  # their builds record the folder
    found = report(
        f"The loader cannot find {toolkit.runtime}, so programs that use CUDA {dotted(toolkit.release)}'s shared "
        "libraries will not start.",
        f"{folder} is not in {variable}",
        fix=fix("Add the folder to the library search path.", SetVariable(variable, folder, "prepend")),
    )
    return found._replace(abilities=("run",))  # Python's frameworks are judged by their own libraries
