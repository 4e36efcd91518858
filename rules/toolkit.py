"""Whether the command `nvcc` reaches a whole toolkit, and the environment agrees on which."""

from __future__ import annotations

import os
import re

from cudadoctor import recipes
from cudadoctor.compat.drivers import driver_level, driver_runs
from cudadoctor.compat.toolkits import best_toolkit, has_dropped_every_gpu, toolkit_in_use
from cudadoctor.facts import Facts
from cudadoctor.facts.toolchain import DEFAULT_LINK
from cudadoctor.recipes.systems import complete_toolkit, use_toolkit
from cudadoctor.rule import BUILD, Finding, error, info, rule, warning
from cudadoctor.steps import Link, Run, SetVariable, advice, fix

from . import phrases
from .shared import set_at


@rule(
    "toolkit.missing",
    BUILD,
    after=("needs.toolkit",),
    says=(*phrases.NO_CUDA_HOME, *phrases.NO_NVCC_THERE),
    may_say=(
        *phrases.NO_NVCC,
        *phrases.NO_RUNTIME_HEADER,
        *phrases.NO_CUDA_COMPILER,
        *phrases.NO_LIBRARY,
        "cannot find cuda installation",
        *phrases.NOT_LINKED,
        *phrases.NO_LIBRARY_HEADER,
        "libdevice not found",
        "can't find libdevice directory",
        "the cuda compiler identification is unknown",
        "no cuda toolset found",
        "looking for a cuda compiler - notfound",
        "cannot find libdevice for sm_",
    ),
    hints=(
        "nvcc not~found|no~such|not~find|missing|not~installed|locate|not~in",
        "cuda toolkit|installation|sdk not~found|not~find|missing|not~installed|locate",
    ),
)
def missing(facts: Facts) -> Finding | None:
    """No CUDA toolkit is installed.

    Only compiling needs one. Programs that are already built, and Python wheels, need just the driver. Runtime
    images, conda's `cudatoolkit` and the `nvidia-cuda-nvcc-cu12` wheel have no nvcc.
    """
    if facts.toolchain.toolkits or facts.toolchain.modules:
        return None
    message = "No CUDA toolkit is installed, so CUDA code cannot be compiled here."
    message += " `cudadoctor install` adds one." * (facts.system.platform != "macos")
    return info(
        message, "there is no nvcc on PATH or in the usual places", fix=recipes.install_toolkit(facts), stops=True
    )


@rule(
    "toolkit.broken-link",
    BUILD,
    after=("toolkit.missing",),
    may_say=(
        *phrases.NO_NVCC_THERE,
        *phrases.NO_RUNTIME_HEADER,
        *phrases.NO_NVCC,
        *phrases.NO_CUDA_HOME,
        *phrases.NO_LIBRARY,
        *phrases.no_program("cicc"),
    ),
    says=("/usr/local/cuda: too many levels of symbolic links",),
)
def broken_link(facts: Facts) -> Finding | None:
    """A link on the way to nvcc is broken.

    /usr/local/cuda can outlive the toolkit that it pointed at. A link to nvcc itself from another folder fails
    too, because nvcc looks for its headers and tools beside the name that it was called by.
    """
    chain, env = facts.toolchain, facts.system.env
    if chain.active and chain.detached:
        return error(
            f"{chain.command} reaches nvcc through a link in another folder, where nvcc cannot find its own headers.",
            f"the real one is {chain.active.nvcc}",
            fix=use_toolkit(facts, chain.active),
        )
    best = best_toolkit(facts, layouts=("nvidia", "runfile"))
    referred_to = any(re.search(rf"(^|:){DEFAULT_LINK}(/|:|$)", env.get(name, "")) for name in ("PATH", "CUDA_HOME"))
    absent = referred_to and not chain.active and not chain.homes.get(DEFAULT_LINK) and not chain.default_exists
    if not best or not (DEFAULT_LINK in chain.dangling or absent):
        return None
    target = chain.dangling.get(DEFAULT_LINK, "")
    choose = Run(("update-alternatives", "--auto", "cuda"), root=True)
    seen = f"points at {target}, which leads nowhere" if target else "does not exist"
    return (warning if chain.active else error)(
        f"{DEFAULT_LINK} {seen}, so {'builds that look there fail' if chain.active else 'nvcc is not found'}.",
        f"{best} is installed",
        fix=fix(
            f"Point it at {best.root}.",
            choose if target.startswith("/etc/alternatives/") else Link(DEFAULT_LINK, best.root, root=True),
        ),
    )


@rule(
    "toolkit.not-on-path",
    BUILD,
    after=("toolkit.broken-link",),
    says=phrases.NO_NVCC,
    may_say=(
        *phrases.NO_CUDA_COMPILER,
        *phrases.NO_CUDA_HOME,
        "couldn't invoke ptxas",
        "couldn't find a suitable version of ptxas",
        *phrases.NO_NVCC_THERE,
        "the cuda compiler identification is unknown",
        "looking for a cuda compiler - notfound",
        "failed to detect a default cuda architecture",
        *phrases.no_program("ptxas"),
    ),
    hints=("nvcc not~found|no~such|not~find|missing|not~installed|locate|not~in",),
)
def not_on_path(facts: Facts) -> Finding | None:
    """A toolkit is installed, but nvcc is not on PATH.

    NVIDIA's installers leave PATH alone. The shell's hint to install the distribution's toolkit is a trap: that one
    is often older, and can replace the driver.
    """
    chain, best = facts.toolchain, best_toolkit(facts)
    if chain.active:
        return None
    if not best:
        load = advice(f"Run: module load {chain.modules[-1]}")
        return info(f"No toolkit is loaded; the modules {', '.join(chain.modules)} offer one.", fix=load, stops=True)
    report = info if best.layout == "pip" else error  # frameworks bring the nvcc wheel for their own use
    message = f"{best} is installed, but its nvcc is not on PATH, so builds do not find it."
    hopeless = has_dropped_every_gpu(facts, best) or not driver_runs(driver_level(facts), best.release)
    repair = recipes.install_toolkit(facts) if hopeless else use_toolkit(facts, best)
    return report(message, set_at(facts, "PATH", "cuda"), fix=repair, stops=True)


@rule(
    "toolkit.incomplete",
    BUILD,
    after=("toolkit.missing",),
    says=(
        *phrases.NO_RUNTIME_HEADER,
        *phrases.NO_LIBRARY_HEADER,
        *phrases.NOT_LINKED,
        *phrases.no_program("cicc|ptxas|cudafe++|fatbinary"),
        "libdevice not found",
        "can't find libdevice directory",
        "but the target was not found*cuda::",
        "cuda::*but the target was not found",
        "cuda_*_library*notfound",
        "failed to find nvtoolsext",
        "couldn't find a suitable version of ptxas",
        "cannot find libdevice*nvvm",
    ),
    may_say=(
        *phrases.NO_NVCC_THERE,
        *phrases.NO_CUDA_HOME,
        *phrases.NO_LIBRARY,
    ),
    hints=("libdevice|cicc|nvvm not~found|no~such|not~find|missing",),
)
def incomplete(facts: Facts) -> Finding | None:
    """The toolkit lacks a part that every build needs.

    Toolkits come in many packages, and nvcc alone compiles nothing. The 13.0 and 13.1 wheels have every part, but
    keep their libraries in `lib` while nvcc looks in `lib64`.
    """
    toolkit = toolkit_in_use(facts)
    if toolkit and toolkit.missing:
        message = f"{toolkit} lacks {', '.join(toolkit.missing)}, so nvcc cannot build."
        headers = any(part.endswith(".h") for part in toolkit.missing)
        return error(
            message, headers and f"its headers belong in {toolkit.include}", fix=complete_toolkit(facts, toolkit)
        )
    if toolkit and toolkit.unlinkable:
        link = Link(f"{toolkit.root}/lib64", os.path.relpath(toolkit.lib, toolkit.root), root=not toolkit.writable)
        return error(
            f"nvcc looks in {toolkit.root}/lib64 for libraries that are in {toolkit.lib}, so programs do not link.",
            fix=fix("Give the folder the name that nvcc expects.", link),
        )
    return None


@rule(
    "env.cuda-home",
    BUILD,
    after=("toolkit.broken-link",),
    says=(
        "/bin/bin/nvcc",
        "/bin/nvcc/bin/nvcc",
        "/lib64/bin/nvcc",
        ":/bin/nvcc",
        ":/usr/local/cuda*/bin/nvcc",
        "cuda*:/usr/local/cuda*/bin/nvcc",
    ),
    may_say=(
        *phrases.NO_NVCC_THERE,
        *phrases.NO_CUDA_HOME,
        *phrases.NO_RUNTIME_HEADER,
        *phrases.NO_LIBRARY_HEADER,
        "libdevice not found",
        "can't find libdevice directory",
        "mismatches the version that was used to compile",
        *phrases.NOT_LINKED,
    ),
    hints=("cuda_home|cuda_path|cuda_root|cudatoolkit_root|cuda_toolkit_root",),
)
def cuda_home(facts: Facts) -> Finding | None:
    """CUDA_HOME or CUDA_PATH names no toolkit.

    PyTorch extensions, CuPy and many makefiles run `$CUDA_HOME/bin/nvcc`. The variable takes one folder, the
    toolkit's root: no `/bin`, and no list.
    """
    chain, env = facts.toolchain, facts.system.env
    toolkit = chain.active or best_toolkit(facts)
    wrong = [name for name, root in chain.homes.items() if name in env and not root]
    wrong = [
        name
        for name in wrong
        if not (toolkit and toolkit.layout == "distro" and env[name].rstrip("/") == "/usr/lib/cuda")
    ]
    if "CUDA_PATH" in wrong and env.get("CONDA_PREFIX") and env["CUDA_PATH"].startswith(env["CONDA_PREFIX"]):
        wrong.remove("CUDA_PATH")  # conda's CuPy sets it, for libraries and headers alone
    if not toolkit or not wrong:
        return None
    return warning(
        f"{wrong[0]} is {env[wrong[0]]!r}, which holds no bin/nvcc, so builds that trust it fail.",
        set_at(facts, wrong[0]),
        fix=fix(f"Set it to the root of {toolkit}.", *(SetVariable(name, toolkit.home) for name in wrong)),
    )
