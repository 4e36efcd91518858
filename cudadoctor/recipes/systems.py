"""How each distribution does the small things that repairs need."""

from __future__ import annotations

import os

from cudadoctor.facts import Facts
from cudadoctor.facts.system import System
from cudadoctor.facts.toolchain import DEFAULT_LINK, Toolkit
from cudadoctor.steps import Fix, Packages, Run, SetVariable, Step, Tell, advice, fix
from cudadoctor.support.versions import dotted

MANAGERS = {"debian": "apt", "ubuntu": "apt", "fedora": "dnf", "rhel": "dnf", "suse": "zypper", "arch": "pacman"}
REPOSITORIES = {
    "bionic": "ubuntu1804",
    "focal": "ubuntu2004",
    "jammy": "ubuntu2204",
    "noble": "ubuntu2404",
    "resolute": "ubuntu2604",
    "bullseye": "debian11",
    "bookworm": "debian12",
    "trixie": "debian13",
}


def manager(system: System) -> str:
    """The system's package manager, or nothing on a distribution that is not known."""
    return next((MANAGERS[distro] for distro in system.distros if distro in MANAGERS), "")


def repository_name(system: System) -> str:
    """What NVIDIA's apt repositories call this system or the one that it derives from."""
    return REPOSITORIES.get(system.codename, "")


def install(system: System, what: str, **names: str) -> Step:
    """Install packages, given by manager: `apt="g++"`. Elsewhere the person is told what to install."""
    chosen = names.get(manager(system))
    return Packages(manager(system), tuple(chosen.split())) if chosen else Tell(f"Install {what}.")


def rebuild_initramfs(system: System) -> list[Step]:
    for argv in ("update-initramfs", "-u"), ("dracut", "--force"), ("mkinitcpio", "-P"):
        if argv[0] in system.programs:
            return [Run(argv, root=True, driver=True, refresh=True)]
    return []


def rebuild_module(facts: Facts, force: bool = False, version: str = "") -> list[Step]:
    """Build the driver's module for the running kernel, from the source that is installed."""
    system, kernel = facts.system, facts.system.kernel
    flavour = next((name for name in ("lts", "zen", "hardened") if name in kernel), "")
    headers = install(
        system,
        f"the headers of kernel {kernel}",
        apt=f"linux-headers-{kernel}",
        dnf=f"kernel-devel-{kernel}",
        zypper=f"kernel-{kernel.rpartition('-')[2]}-devel",
        pacman=f"linux-{flavour}-headers" if flavour else "linux-headers",
    )
    sources = [source for source in facts.kernel.sources if "/" in source and source.endswith(version)]
    if sources:
        module = (sources[-1], "-k", kernel)
        builds = [Run(("dkms", "build", *module, "--force"), root=True, driver=True)] * force
        removal = () if force else ("dkms", "uninstall", *module)
        builds.append(Run(("dkms", "install", *module, *["--force"] * force), root=True, driver=True, undo=removal))
    elif "akmods" in system.programs:
        builds = [Run(("akmods", "--kernels", kernel, "--force", *["--rebuild"] * force), root=True, driver=True)]
    else:
        return [Tell("Install the driver again, so that it builds its module for this kernel.")]
    return [*[headers] * (not facts.kernel.has_headers), *builds]


def add_flags(variable: str, *flags: str) -> SetVariable:
    """nvcc splits its variables at spaces, except inside double quotes."""
    return SetVariable(variable, " ".join(f'"{flag}"' if " " in flag else flag for flag in flags), "flag")


def use_toolkit(facts: Facts, toolkit: Toolkit) -> Fix:
    """Put an installed toolkit first, by way of /usr/local/cuda where that leads to it."""
    homes = facts.toolchain.homes
    if toolkit.home == "/usr":  # /usr/bin at the front of PATH would shadow far more than nvcc
        folder = os.path.dirname(facts.toolchain.command)
        if "cuda" not in folder:
            return advice(f"Move {facts.toolchain.command} aside, so that nvcc is {toolkit}.")
        return fix(f"Let nvcc be {toolkit}.", SetVariable("PATH", folder, "remove"))
    home = DEFAULT_LINK if homes.get(DEFAULT_LINK) == toolkit.root else toolkit.home
    disagreeing = [name for name, root in homes.items() if name in facts.system.env and root != toolkit.root]
    steps = [
        SetVariable("PATH", os.path.join(home, "bin"), "prepend"),
        *(SetVariable(name, home) for name in disagreeing),
    ]
    return fix(f"Put {toolkit} first on PATH.", *steps)


def complete_toolkit(facts: Facts, toolkit: Toolkit) -> Fix:
    """Add the parts that a toolkit lacks, from where the rest of it came."""
    release = dotted(toolkit.release)
    summary = f"Install the missing parts of CUDA {release}."
    if toolkit.layout == "pip" and toolkit.interpreter:
        wheels = tuple(f"nvidia-{name}=={release}.*" for name in ("cuda-runtime", "cuda-crt", "nvvm"))
        return fix(summary, Packages("pip", wheels, program=toolkit.interpreter))
    if toolkit.layout == "conda":
        return advice(f"In {toolkit.root}, run: conda install -c conda-forge cuda-nvcc cuda-version={release}")
    if toolkit.layout == "nvidia" and toolkit.root == f"/usr/local/cuda-{release}":
        package = f"cuda-toolkit-{release.replace('.', '-')}"
        return fix(summary, install(facts.system, package, apt=package, dnf=package, zypper=package))
    if toolkit.layout == "distro":
        return fix(summary, install(facts.system, "the toolkit's development files", apt="nvidia-cuda-dev"))
    return advice(f"Install CUDA {release} again: cudadoctor install {release}")
