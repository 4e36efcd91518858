"""Whether the driver's libraries and its kernel module are of one version."""

from __future__ import annotations

import os
import re

from cudadoctor import recipes
from cudadoctor.facts import Facts
from cudadoctor.facts.driver import Library
from cudadoctor.recipes.systems import manager, rebuild_initramfs, rebuild_module
from cudadoctor.rule import RUN, Finding, error, rule, warning
from cudadoctor.steps import REBOOT, Packages, Run, Tell, advice, fix

from . import phrases
from .shared import RELOAD_LOADER, cuinit, is_compat, reached_through, unlist


def mismatched(facts: Facts, name: str = "libcuda.so.1") -> Library | None:
    """The winning copy of a driver library, when it is not of the loaded module's version."""
    library = facts.cuda.library if name == "libcuda.so.1" else next(iter(facts.loader.libraries.get(name, ())), None)
    module = facts.kernel.loaded
    if library and module and library.version not in ("", module.version) and not is_compat(library):
        return library if facts.system.platform == "linux" else None
    return None


def branches(packages: dict[str, str]) -> dict[str, str]:
    """By version, since a transitional package keeps an old branch's name, and a prebuilt module has the kernel's."""
    core = {name: number for name, number in packages.items() if not re.search("fabric|common|source", name)}
    return {name: number[:3] for name, number in core.items() if re.match(r"\d{3}\.", number)}


@rule(
    "driver.mixed-install",
    RUN,
    after=("driver.compat-library",),
    says=(
        "alternate driver installation",
        "trying to overwrite*nvidia",
        "nvidia driver appears to have been installed previously",
        "diversion of*by nvidia*clashes",
        "conflicts with file from package*nvidia",
        "libnvidia*exists in filesystem",
        "nvidia-installer-cleanup",
        "conflicts with xorg-x11-drv-nvidia",
        "conflicts between attempted installs of*nvidia",
    ),
    may_say=(
        803,
        *phrases.NVML_MISMATCH,
        "nvrm: api mismatch",
        804,
        "kernel version*does not match dso version",
        *phrases.NO_COMMUNICATION,
    ),
    hints=(
        "nvidia conflict|breaks|overwrite|unmet~dependencies|held~broken",
        "nvidia|nvrm|nvml version mismatch|differ|match",
    ),
)
def mixed_install(facts: Facts) -> Finding | None:
    """Parts of two drivers are installed.

    A runfile beside packages, packages of two branches, or a stray copy of the libraries leaves the module and the
    libraries at different versions. Unlike a plain upgrade, this survives a reboot.
    """
    kernel = facts.kernel
    library = (None if facts.cuda.starts else mismatched(facts)) or mismatched(facts, "libnvidia-ml.so.1")
    if not library or not kernel.loaded:
        return None
    running, soname = kernel.loaded.version, os.path.basename(library.path)
    matching = next((copy for copy in facts.loader.libraries.get(soname, ()) if copy.version == running), None)
    branch_of = branches(kernel.packages)
    rebooting_helps = kernel.on_disk and kernel.on_disk.version == library.version
    if library.entry and soname == "libcuda.so.1":
        return None  # no install is at fault, and driver.version-mismatch says what is
    if matching and not rebooting_helps:
        seen, repair = f"{matching.real} matches the module, and is shadowed", unlist(facts, library)
    elif kernel.runfile and kernel.packages:
        seen = f"/usr/bin/nvidia-uninstall shows a runfile install, beside {', '.join(kernel.packages)}"
        uninstall = Run(("/usr/bin/nvidia-uninstall", "--silent"), root=True, driver=True)
        again = Tell(f"Reinstall these packages, whose files the runfile overwrote: {' '.join(kernel.packages)}")
        repair = fix("Remove the runfile's driver and keep the packages.", uninstall, again, REBOOT)
    elif len(set(branch_of.values())) > 1:
        keep = (kernel.on_disk and kernel.on_disk.version) or running
        seen = f"packages of branches {' and '.join(sorted(set(branch_of.values())))} are installed"
        others = tuple(name for name, branch in branch_of.items() if not keep.startswith(branch))
        removal = Packages(manager(facts.system), remove=others, driver=True)
        repair = fix(f"Keep only driver {keep}.", removal, RELOAD_LOADER, REBOOT)
    else:
        return None
    broken = "CUDA cannot start" if soname == "libcuda.so.1" else "nvidia-smi and NCCL fail"
    message = f"Programs load {library.real}, of another driver than the kernel module {running}, so {broken}."
    report = error if soname == "libcuda.so.1" else warning
    return report(message, seen, reached_through(facts, library), cuinit(facts), fix=repair)


@rule(
    "driver.version-mismatch",
    RUN,
    after=("driver.mixed-install",),
    says=(
        *phrases.NVML_MISMATCH,
        "nvrm: api mismatch",
        "kernel version*does not match dso version",
        "this kernel module has the version",
        "does not match kernel module version",
        "version mismatch: nvidia.ko",
    ),
    may_say=(
        803,
        804,
        "cuinit results in unknown_cuda_error",
        *phrases.UNKNOWN_ERROR,
        35,
        "can't initialize nvml",
        *phrases.NO_DEVICE,
    ),
    hints=("nvidia|nvrm|nvml version mismatch|differ|match",),
)
def version_mismatch(facts: Facts) -> Finding | None:
    """The driver's libraries and its loaded kernel module differ in version.

    An upgrade replaces the libraries at once, and the module only at the next boot. If the module on disk is the
    old one too, its build failed or never ran, and a reboot alone does not help.
    """
    cuda, kernel = facts.cuda, facts.kernel
    numbered = cuda.library and cuda.library.version and kernel.loaded
    refused = not numbered and cuda.code in (803, 804) and facts.system.platform == "linux"  # the code alone tells
    library = mismatched(facts) or (cuda.library if refused else None)
    if cuda.starts or not library:
        return None
    on_disk = kernel.on_disk.version if kernel.on_disk else ""
    running = kernel.loaded.version if kernel.loaded else ""
    copies = facts.loader.libraries.get("libcuda.so.1", ())
    upgraded = on_disk == library.version if library.version else on_disk != running
    if library.entry and any(not copy.entry and copy.real != library.real for copy in copies):
        repair = unlist(facts, library)
    elif facts.system.container:
        repair = advice("Remove the driver's libraries from the image, or reboot the host if its driver was upgraded.")
    elif upgraded or not (on_disk or kernel.sources):
        stale = Tell("If it persists after that, the initramfs holds the old module: rebuild the initramfs.")
        repair = fix("Finish the upgrade: the new module loads at the next boot.", REBOOT, stale)
    elif library.version and any(source.endswith(library.version) for source in kernel.sources):
        steps = [*rebuild_module(facts, force=True, version=library.version), *rebuild_initramfs(facts.system)]
        repair = fix(f"Build module {library.version}: a reboot alone would not help.", *steps, REBOOT)
    else:
        repair = recipes.install_driver(facts)
    return error(
        f"The driver's libraries are {library.version} but the loaded kernel module is {running}, so CUDA cannot start."
        if library.version and running
        else "The driver's libraries are of another version than the loaded kernel module, so CUDA cannot start.",
        f"programs load {library.real}",
        reached_through(facts, library),
        on_disk and f"the module on disk is {on_disk}",
        cuinit(facts),
        fix=repair,
    )
