"""The driver's kernel module: building it, signing it, and having it loaded at boot."""

from __future__ import annotations

from cudadoctor.facts import Facts
from cudadoctor.facts.system import System
from cudadoctor.recipes import packages
from cudadoctor.steps import Run, Step, Tell

INITRAMFS_TOOLS = (("update-initramfs", "-u"), ("dracut", "--force"), ("mkinitcpio", "-P"))


def rebuild_initramfs(system: System) -> list[Step]:
    for argv in INITRAMFS_TOOLS:
        if argv[0] in system.programs:
            return [Run(argv, root=True, driver=True, refresh=True)]
    return []


def rebuild_module(facts: Facts, force: bool = False, version: str = "") -> list[Step]:
    """Build the module for the running kernel, from the source that is installed."""
    system, kernel = facts.system, facts.system.kernel
    sources = [source for source in facts.kernel.sources if "/" in source and source.endswith(version)]
    if sources:
        builds = with_dkms(sources[-1], kernel, force)
    elif "akmods" in system.programs:
        builds = with_akmods(kernel, force)
    else:
        return [Tell("Install the driver again, so that it builds its module for this kernel.")]
    if facts.kernel.has_headers:
        return builds
    return [packages.install(system, "kernel_headers", f"the headers of kernel {kernel}"), *builds]


def with_dkms(source: str, kernel: str, force: bool) -> list[Step]:
    module = (source, "-k", kernel)
    if force:
        return [Run(("dkms", verb, *module, "--force"), root=True, driver=True) for verb in ("build", "install")]
    return [Run(("dkms", "install", *module), root=True, driver=True, undo=("dkms", "uninstall", *module))]


def with_akmods(kernel: str, force: bool) -> list[Step]:
    command = ("akmods", "--kernels", kernel, "--force")
    return [Run((*command, "--rebuild") if force else command, root=True, driver=True)]


def dkms_key(system: System) -> str:
    return "/var/lib/shim-signed/mok/MOK.der" if "ubuntu" in system.distros else "/var/lib/dkms/mok.pub"


def signing_key(system: System) -> str:
    """The public key of whatever builds this machine's modules."""
    return "/etc/pki/akmods/certs/public_key.der" if "akmods" in system.programs else dkms_key(system)
