"""Why the driver's kernel module is not serving the GPU. The rules run from the deepest cause up."""

from __future__ import annotations

import re

from cudadoctor import recipes
from cudadoctor.facts import Facts
from cudadoctor.facts.driver import Module
from cudadoctor.rule import RUN, Finding, error, rule
from cudadoctor.steps import REBOOT, EditLine, Fix, Packages, Run, Step, Tell, WriteFile, advice, fix

from ..shared import host_driver

FREE_DRIVERS = ("nouveau", "nova", "nova-core", "nova_core", "NovaCore")
LOAD_MODULE = Run(
    ("modprobe", "-a", "nvidia", "nvidia-uvm"), root=True, undo=("modprobe", "-r", "nvidia-uvm", "nvidia")
)
BLACKLIST_FREE_DRIVERS = "blacklist nouveau\nblacklist nova_core\noptions nouveau modeset=0\n"


def unloaded(facts: Facts) -> bool:
    return host_driver(facts) and not facts.kernel.loaded


@rule("driver.not-built-for-kernel", RUN, after=("driver.module-flavor",))
def not_built(facts: Facts) -> Finding | None:
    """The driver has no module for the running kernel.

    A module fits one kernel. DKMS builds it again for each new kernel, but only when that kernel's headers are
    installed and the driver's branch can be built for it.
    """
    kernel, running = facts.kernel, facts.system.kernel
    if not unloaded(facts) or kernel.on_disk:
        return None
    return error(
        f"The driver has no kernel module for the running kernel, {running}, so CUDA cannot run.",
        kernel.built_for and f"it has one for {', '.join(kernel.built_for)}",
        f"the kernel's headers are {'installed' if kernel.has_headers else 'missing'} (/lib/modules/{running}/build)",
        fix=lambda: module_for_kernel(facts),
    )


def module_for_kernel(facts: Facts) -> Fix:
    kernel, library = facts.kernel, facts.cuda.library
    if kernel.superseded:
        return fix(f"An upgrade replaced the running kernel with {kernel.built_for[-1]}, which has the module.", REBOOT)
    prebuilt = re.findall(r"linux-modules-nvidia-\d{3}(?:-server)?(?:-open)?", " ".join(sorted(kernel.packages)))
    if prebuilt and not kernel.sources:
        step = Packages("apt", (f"{prebuilt[-1]}-{facts.system.kernel}",), driver=True)
        return fix("Install Ubuntu's prebuilt module for this kernel, and load it.", step, LOAD_MODULE)
    if not kernel.sources:
        return recipes.driver.install_compatible(facts)
    own = library.version if library and any(source.endswith(library.version) for source in kernel.sources) else ""
    return fix(
        "Build the module for this kernel, and load it.",
        *recipes.kernel.rebuild_module(facts, version=own),
        LOAD_MODULE,
    )


def lift_blacklists(facts: Facts) -> list[Step]:
    lines = [line for line in facts.kernel.blacklists if line.path != "/proc/cmdline"]
    return [EditLine(line.path, line.text, f"# {line.text}", root=True, driver=True) for line in lines]


def sign_and_enrol(facts: Facts, module: Module) -> Fix:
    key = recipes.kernel.signing_key(facts.system)
    enrol = (
        Tell(f"Run `sudo mokutil --import {key}`. It asks for a one-time password."),
        Tell("Reboot, and choose Enroll MOK at the boot console with that password.", then="reboot"),
    )
    if module.signer:
        return fix("Enrol the key.", *enrol)
    sign = recipes.kernel.rebuild_module(facts, force=True)
    if "ubuntu" in facts.system.distros:
        sign.insert(0, Run(("update-secureboot-policy", "--new-key"), root=True, driver=True))
    return fix("Sign the module with this machine's own key, and enrol the key.", *sign, *enrol)


@rule("driver.secure-boot", RUN, after=("driver.not-built-for-kernel",))
def secure_boot(facts: Facts) -> Finding | None:
    """Secure Boot keeps the driver's module out.

    Under Secure Boot the kernel loads only modules signed with a key that the firmware knows. Enrolling a key needs
    the boot console, which a cloud machine may lack; Ubuntu's own prebuilt modules need no enrolment.
    """
    module = facts.kernel.on_disk
    if not unloaded(facts) or not module or not facts.kernel.signatures_enforced or module.trusted:
        return None
    signature = f"signed by {module.signer!r}, which is not enrolled" if module.signer else "unsigned"
    return error(
        "Secure Boot is on and the kernel does not trust the driver's module, so it refuses to load it.",
        f"the module is {signature}",
        *facts.kernel.log[-2:],
        fix=lambda: sign_and_enrol(facts, module),
    )


def keep_out(facts: Facts, driver: str) -> Fix:
    blacklist = WriteFile("/etc/modprobe.d/cudadoctor-nouveau.conf", BLACKLIST_FREE_DRIVERS, root=True, driver=True)
    rebuild = recipes.kernel.rebuild_initramfs(facts.system)
    return fix(f"Keep {driver} from loading.", blacklist, *lift_blacklists(facts), *rebuild, REBOOT)


@rule("driver.nouveau", RUN, after=("driver.secure-boot",))
def nouveau(facts: Facts) -> Finding | None:
    """The free nouveau or nova driver holds the GPU.

    Only one driver can hold a card, and neither of these runs CUDA. They must be kept out of the initramfs too.
    """
    cards = facts.hardware.cards
    held = [card for card in cards if card.driver in FREE_DRIVERS]
    if not host_driver(facts) or not held or any(card.driver == "nvidia" for card in cards):
        return None
    return error(
        f"The {held[0].driver} driver took the GPU at boot, so NVIDIA's driver cannot have it and CUDA cannot run.",
        *(f"{card.bus} is bound to {card.driver}" for card in held),
        *facts.kernel.blacklists,
        fix=lambda: keep_out(facts, held[0].driver),
    )


def load_module(facts: Facts) -> Fix:
    lines = facts.kernel.blacklists
    if not lines:
        return fix("Load the module.", LOAD_MODULE)
    if any(line.path == "/proc/cmdline" for line in lines):
        return advice("Take nvidia off the blacklist in the boot loader's kernel command line, and reboot.", "reboot")
    if "prime-select" in facts.system.programs and lines[0].path.endswith("/blacklist-nvidia.conf"):
        select = Run(("prime-select", "on-demand"), root=True, driver=True, undo=("prime-select", "intel"))
        return fix("Turn the NVIDIA GPU back on.", select, REBOOT)
    return fix("Lift the blacklist and load the module.", *lift_blacklists(facts), LOAD_MODULE)


@rule("driver.not-loaded", RUN, after=("driver.nouveau",))
def not_loaded(facts: Facts) -> Finding | None:
    """The driver's kernel module is installed but not loaded.

    Nothing has loaded it yet, or a blacklist forbids it. On laptops `prime-select intel` writes such a blacklist.
    """
    if not unloaded(facts):
        return None
    return error(
        "The driver is installed, but its kernel module is not loaded, so CUDA cannot run.",
        *facts.kernel.blacklists,
        *facts.kernel.log[-3:],
        "/sys/module/nvidia does not exist",
        fix=lambda: load_module(facts),
    )
