"""The ways to get a toolkit. Each gives its steps, and the toolkit that they will leave."""

from __future__ import annotations

import os
import sys

from cudadoctor.facts import Facts
from cudadoctor.facts.toolchain import Layout, Toolkit
from cudadoctor.recipes import repository
from cudadoctor.recipes.catalogue import FROM_REPOSITORY, ROOTLESS, Catalogue, Impossible
from cudadoctor.recipes.conda import conda_environment, has_pip, wheels_in
from cudadoctor.recipes.systems import manager
from cudadoctor.steps import Link, Packages, Redist, Step
from cudadoctor.support.places import data_folder
from cudadoctor.support.versions import Version, dotted

# For each method without root: what compiling needs, and what --libraries adds.
WHEELS = "nvcc,cudart,cccl,crt,nvvm", ",cublas,cufft,curand,cusolver,cusparse,nvjitlink,nvrtc,nvtx,nvml,profiler"
CONDA = ("cuda-nvcc-impl", "cuda-cudart-dev", "cuda-cudart-static", "cuda-cccl"), ("cuda-libraries-dev",)
ARCHIVES = (
    "cuda_nvcc cuda_cudart cuda_cccl cccl cuda_crt libnvvm libnvptxcompiler cuda_culibos",
    " libcublas libcufft libcurand libcusolver libcusparse libnvjitlink"
    " cuda_nvrtc cuda_nvtx cuda_nvml_dev cuda_profiler_api",
)
MEGABYTES = 450, 3000  # about what each of the two takes
SOURCES = {
    "apt-local": "NVIDIA's local installers",
    "distro": "the distribution's archive",
    "pacman": "the distribution's archive",
    "pip": "NVIDIA's wheels",
    "conda": "conda-forge",
    "redist": "NVIDIA's archives",
    "winget": "winget",
}


def source(method: str, catalogue: Catalogue) -> str:
    return SOURCES.get(method, f"NVIDIA's {catalogue.repository} repository")


def obstacle(method: str, facts: Facts, catalogue: Catalogue) -> str:
    """Why the method cannot be used here, if it cannot."""
    system = facts.system
    if (method == "winget") != (system.platform == "windows"):
        return f"it is {'only' if method == 'winget' else 'not'} for Windows"
    if method == "pip" and not (has_pip() or "uv" in system.programs):
        return f"{sys.executable} has no pip, and uv is not installed"
    if method == "conda" and not conda_environment(system, ""):
        return "none of micromamba, mamba and conda is installed"
    if method in ROOTLESS and system.machine not in ("x86_64", "aarch64") and method != "redist":
        return f"it has nothing for {system.machine}"
    if method in (*ROOTLESS, "winget"):
        return ""
    needed = "apt" if method in ("apt-local", "distro") else method
    if manager(system) != needed:
        return f"{system.name} does not use {needed}"
    if method == "distro" and (system.platform == "wsl" or (system.container and facts.cuda.library)):
        return "its toolkit depends on a Linux driver's libraries, which would hide those that the host provides"
    if method in FROM_REPOSITORY and not catalogue.repository and not catalogue.order.installer:
        return f"NVIDIA has no repository for {system.name} on {system.machine}"
    return ""


def steps_for(method: str, release: Version, facts: Facts, catalogue: Catalogue) -> tuple[list[Step], Toolkit]:
    number, order = dotted(release), catalogue.order
    if method in ROOTLESS:
        folder = os.path.join(data_folder(facts.system.home, facts.system.env), f"cuda-{number}")
        return {"pip": wheels, "conda": from_conda, "redist": archives}[method](release, folder, catalogue)
    if method == "winget":
        step = Packages("winget", ("Nvidia.CUDA",), options=("--exact", "--version", number))
        return [step], planned(rf"C:\Program Files\NVIDIA GPU Computing Toolkit\CUDA\v{number}", release)
    if method == "pacman":
        return [Packages("pacman", ("cuda",))], planned("/opt/cuda", release, "distro")
    if method == "distro":  # what it recommends includes the whole driver
        components = repository.debian_components(facts, "contrib", "non-free", "non-free-firmware")
        step = Packages("apt", ("nvidia-cuda-toolkit",), driver=order.driver, options=("--no-install-recommends",))
        return [*components, step], planned("/usr/lib/nvidia-cuda-toolkit", release, "distro")
    if method == "apt-local":
        steps = repository.local(facts, catalogue, catalogue.installer(release))
    else:
        if keyless := [entry for entry in facts.sources.apt if entry.url == catalogue.url and not entry.has_key]:
            raise Impossible(
                f"{keyless[0].line.path} lists NVIDIA's repository without its key. "
                "Repair that first: cudadoctor fix --only apt.repository --apply"
            )
        steps = repository.network(facts, catalogue)
    package = Packages(manager(facts.system), (f"cuda-toolkit-{number.replace('.', '-')}",))
    return [*steps, package], planned(f"/usr/local/cuda-{number}", release)


def planned(root: str, release: Version, layout: Layout = "nvidia", files: str = "") -> Toolkit:
    inner = f"{root}{files}"
    return Toolkit(root, f"{root}/bin/nvcc", release, layout, include=f"{inner}/include", lib=f"{inner}/lib")


def wheels(release: Version, folder: str, catalogue: Catalogue) -> tuple[list[Step], Toolkit]:
    """The cuda-toolkit wheel pins the parts to each other; nvcc's own wheel would take the newest of each."""
    more, root = catalogue.order.libraries, f"{folder}/nvidia/cu{release[0]}"
    requirement = f"cuda-toolkit[{''.join(WHEELS[: 1 + more])}]=={dotted(release)}.*"
    step = wheels_in(catalogue.system, os.path.basename(folder), requirement)._replace(megabytes=MEGABYTES[more])
    sonames = {"cudart": release[0]} | (catalogue.table["sonames"].get(str(release[0]), {}) if more else {})
    links = [Link(f"{root}/lib/lib{name}.so", f"lib{name}.so.{number}") for name, number in sonames.items()]
    return [step, Link(f"{root}/lib64", "lib"), *links], planned(root, release, "pip")


def conda_step(release: Version, catalogue: Catalogue) -> Packages:
    more, number = catalogue.order.libraries, dotted(release)
    step = conda_environment(catalogue.system, f"cuda-{number}", f"cuda-version={number}", *CONDA[0], *CONDA[1] * more)
    assert step
    return step._replace(megabytes=MEGABYTES[more])


def from_conda(release: Version, folder: str, catalogue: Catalogue) -> tuple[list[Step], Toolkit]:
    """No compiler comes along, since this folder goes first on PATH."""
    return [conda_step(release, catalogue)], planned(folder, release, "conda", f"/targets/{catalogue.arch}-linux")


def archives(release: Version, folder: str, catalogue: Catalogue) -> tuple[list[Step], Toolkit]:
    parts = tuple("".join(ARCHIVES[: 1 + catalogue.order.libraries]).split())
    step = Redist(catalogue.manifest(release), f"linux-{catalogue.arch}", parts, catalogue.cached(), folder)
    return [step, Link(f"{folder}/lib64", "lib")], planned(folder, release)._replace(lib=f"{folder}/lib64")
