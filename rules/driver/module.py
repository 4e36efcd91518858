"""Why the driver's kernel module is not serving the GPU. The rules run from the deepest cause up."""

from __future__ import annotations

import re

from cudadoctor import recipes
from cudadoctor.facts import Facts
from cudadoctor.facts.driver import Module
from cudadoctor.rule import RUN, Finding, error, rule
from cudadoctor.steps import REBOOT, EditLine, Fix, Packages, Run, Step, Tell, WriteFile, advice, fix

from .. import phrases
from ..shared import host_driver

FREE_DRIVERS = ("nouveau", "nova", "nova-core", "nova_core", "NovaCore")
LOAD_MODULE = Run(
    ("modprobe", "-a", "nvidia", "nvidia-uvm"), root=True, undo=("modprobe", "-r", "nvidia-uvm", "nvidia")
)
BLACKLIST_FREE_DRIVERS = "blacklist nouveau\nblacklist nova_core\noptions nouveau modeset=0\n"


def unloaded(facts: Facts) -> bool:
    return host_driver(facts) and not facts.kernel.loaded


@rule(
    "driver.not-built-for-kernel",
    RUN,
    after=("driver.module-flavor",),
    says=(
        *phrases.NO_MODULE,
        "bad return status for module build",
        "your kernel headers for kernel*cannot be found",
        "unable to find the kernel source tree",
        'an error occurred while performing the step: "building kernel modules',
        "could not insert 'nvidia*exec format error",
        "could not insert 'nvidia*invalid module format",
        "nvidia: disagrees about version of symbol",
        "nvidia: version magic",
        "nvidia kernel module missing*falling back to nouveau",
        "error processing package nvidia-dkms",
        "error processing package nvidia-kernel-dkms",
        "/var/lib/dkms/nvidia*make.log",
        "kernel headers for module nvidia",
        "dkms install*nvidia*exited",
        "dkms autoinstall*failed for nvidia",
        "module build for kernel*was skipped",
        "unable to build the nvidia kernel module",
        "failed to build*nvidia*kernel module",
        "building and installing nvidia-kmod*failed",
        "kernel source for this kernel does not seem to be installed",
        "nvidia: unknown symbol",
        "could not insert 'nvidia*unknown symbol in module",
        "gpl-incompatible module nvidia",
        "/nvidia/nv*.o] error",
        "the cc version check failed",
        "compiler differs from the one used to build the kernel",
        "failed to find module 'nvidia",
        "dkms module 'nvidia*fail",
        "/var/lib/dkms/nvidia*does not exist",
    ),
    may_say=(*phrases.NO_COMMUNICATION, "unable to load the kernel module 'nvidia", *phrases.NO_DEVICE),
    hints=(
        "dkms|akmod|kmod nvidia",
        "nvidia kernel~header|kernel~source|kernel-devel|linux-headers|vermagic",
    ),
)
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


@rule(
    "driver.secure-boot",
    RUN,
    after=("driver.not-built-for-kernel",),
    says=(
        "key was rejected by service",
        "required key not available",
        "loading of unsigned module is rejected",
        "loading of module with unavailable key is rejected",
        "unsigned module loading is restricted",
        "pkcs#7 signature not signed with a trusted key",
        "could not insert 'nvidia*operation not permitted",
        "insertion of unsigned module",
        "loading of untrusted modules is restricted",
        "not signed by a key that is trusted by the kernel",
        "nvidia_uvm': operation not permitted",
    ),
    may_say=(
        *phrases.NO_COMMUNICATION,
        "unable to load the kernel module 'nvidia",
        *phrases.NO_DEVICE,
        "nvidia kernel module missing*falling back to nouveau",
    ),
    hints=(
        "nvidia signature|signed|secure~boot|lockdown",
        "nvidia kernel~module",
    ),
)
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


@rule(
    "driver.nouveau",
    RUN,
    after=("driver.secure-boot",),
    says=(
        "already bound to nouveau",
        "already bound to nova",
        "nouveau kernel driver is currently in use",
        "obtained ownership of the nvidia device",
        "probe routine was not called for",
        "kernel driver in use: nouveau",
        "modprobe configuration files to disable nouveau",
        "for some distributions, nouveau can be disabled",
        "nouveau 0000:*: nvidia",
        "nouveau 0000:*: drm",
        "initialized nouveau",
    ),
    may_say=(*phrases.NO_COMMUNICATION, *phrases.NO_SUCH_DEVICE, *phrases.NO_DEVICE),
    hints=("nouveau",),
)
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


@rule(
    "driver.not-loaded",
    RUN,
    after=("driver.nouveau",),
    says=(
        *phrases.NO_COMMUNICATION,
        "could not insert 'off'",
        "module nvidia is blacklisted",
        "module 'nvidia*is deny-listed",
    ),
    may_say=(
        *phrases.NO_DEVICE,
        phrases.FOUND_NO_DRIVER,
        35,
        *phrases.UNKNOWN_ERROR,
        *phrases.NO_SUCH_DEVICE,
        "failed to load nvidia-uvm",
    ),
    hints=(
        "modprobe|modules-load|insmod nvidia",
        "nvidia kernel~module",
    ),
)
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
