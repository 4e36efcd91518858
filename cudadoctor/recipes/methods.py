"""The ways to get a toolkit. Each gives its steps, and the toolkit that they will leave."""

from __future__ import annotations

import os
from typing import NamedTuple

from cudadoctor.compat.distributions import manager, package_names, system_managers
from cudadoctor.facts import Facts
from cudadoctor.facts.system import System
from cudadoctor.facts.toolchain import Layout, Toolkit
from cudadoctor.recipes import packages, repository
from cudadoctor.recipes.catalogue import ROOTLESS, Catalogue, Impossible, Order, is_rolling, uses_repository
from cudadoctor.recipes.conda import can_fetch_wheels, conda_client, conda_environment, wheels_in
from cudadoctor.steps import Link, Packages, Redist, Step
from cudadoctor.support.places import data_folder
from cudadoctor.support.versions import Version, dotted


class Parts(NamedTuple):
    """What a method without root fetches."""

    compiler: tuple[str, ...]
    libraries: tuple[str, ...]  # that --libraries adds

    def ordered(self, order: Order) -> tuple[str, ...]:
        return self.compiler + self.libraries if order.libraries else self.compiler


WHEELS = Parts(
    ("nvcc", "cudart", "cccl", "crt", "nvvm"),
    ("cublas", "cufft", "curand", "cusolver", "cusparse", "nvjitlink", "nvrtc", "nvtx", "nvml", "profiler"),
)
CONDA = Parts(("cuda-nvcc-impl", "cuda-cudart-dev", "cuda-cudart-static", "cuda-cccl"), ("cuda-libraries-dev",))
ARCHIVES = Parts(
    ("cuda_nvcc", "cuda_cudart", "cuda_cccl", "cccl", "cuda_crt", "libnvvm", "libnvptxcompiler", "cuda_culibos"),
    (
        *("libcublas", "libcufft", "libcurand", "libcusolver", "libcusparse", "libnvjitlink"),
        *("cuda_nvrtc", "cuda_nvtx", "cuda_nvml_dev", "cuda_profiler_api"),
    ),
)
SOURCES = {
    "apt-local": "NVIDIA's local installers",
    "distro": "the distribution's archive",
    "pip": "NVIDIA's wheels",
    "conda": "conda-forge",
    "redist": "NVIDIA's archives",
    "winget": "winget",
}


def source(method: str, catalogue: Catalogue) -> str:
    if is_rolling(method):
        return SOURCES["distro"]
    return SOURCES.get(method, f"NVIDIA's {catalogue.repository} repository")


def megabytes(order: Order) -> int:
    """About what a toolkit without root takes."""
    return 3000 if order.libraries else 450


def obstacle(method: str, facts: Facts, catalogue: Catalogue) -> str:
    """Why the method cannot be used here, if it cannot."""
    system = facts.system
    if method == "winget":
        return "" if system.platform == "windows" else "it is only for Windows"
    if system.platform == "windows":
        return "it is not for Windows"
    if method in ROOTLESS:
        return rootless_obstacle(method, system)
    needed = "apt" if method in ("apt-local", "distro") else method
    if manager(system) != needed:
        return f"{system.name} does not use {needed}"
    if method == "distro" and (system.platform == "wsl" or (system.container and facts.cuda.library)):
        return "its toolkit depends on a Linux driver's libraries, which would hide those that the host provides"
    if uses_repository(method) and not catalogue.repository and not catalogue.order.installer:
        return f"NVIDIA has no repository for {system.name} on {system.machine}"
    return ""


def rootless_obstacle(method: str, system: System) -> str:
    if method == "pip" and not can_fetch_wheels(system):
        return f"{system.interpreter.path} has no pip, and uv is not installed"
    if method == "conda" and not conda_client(system):
        return "none of micromamba, mamba and conda is installed"
    if method != "redist" and system.machine not in ("x86_64", "aarch64"):
        return f"it has nothing for {system.machine}"
    return ""


def steps_for(method: str, release: Version, facts: Facts, catalogue: Catalogue) -> tuple[list[Step], Toolkit]:
    number, order = dotted(release), catalogue.order
    if method in ROOTLESS:
        folder = os.path.join(data_folder(facts.system.home, facts.system.env), f"cuda-{number}")
        return {"pip": wheels, "conda": from_conda, "redist": archives}[method](release, folder, catalogue)
    if method == "winget":
        step = Packages("winget", ("Nvidia.CUDA",), options=("--exact", "--version", number))
        return [step], planned(rf"C:\Program Files\NVIDIA GPU Computing Toolkit\CUDA\v{number}", release)
    if is_rolling(method):
        step = Packages(method, package_names(facts.system, "own_toolkit"))
        return [step], planned(system_managers()[method]["toolkit"], release, "distro")
    if method == "distro":  # what it recommends includes the whole driver
        components = repository.debian_components(facts, "contrib", "non-free", "non-free-firmware")
        names = package_names(facts.system, "own_toolkit")
        step = Packages("apt", names, driver=order.driver, options=("--no-install-recommends",))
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
    return [*steps, packages.install_toolkit(facts.system, release)], planned(f"/usr/local/cuda-{number}", release)


def planned(root: str, release: Version, layout: Layout = "nvidia", files: str = "") -> Toolkit:
    inner = f"{root}{files}"
    return Toolkit(root, f"{root}/bin/nvcc", release, layout, include=f"{inner}/include", lib=f"{inner}/lib")


def wheels(release: Version, folder: str, catalogue: Catalogue) -> tuple[list[Step], Toolkit]:
    """The cuda-toolkit wheel pins the parts to each other; nvcc's own wheel would take the newest of each."""
    order, root = catalogue.order, f"{folder}/nvidia/cu{release[0]}"
    requirement = f"cuda-toolkit[{','.join(WHEELS.ordered(order))}]=={dotted(release)}.*"
    step = wheels_in(catalogue.system, os.path.basename(folder), requirement)._replace(megabytes=megabytes(order))
    sonames = {"cudart": release[0]}
    if order.libraries:
        sonames |= catalogue.table["sonames"].get(str(release[0]), {})
    links = [Link(f"{root}/lib/lib{name}.so", f"lib{name}.so.{number}") for name, number in sonames.items()]
    return [step, Link(f"{root}/lib64", "lib"), *links], planned(root, release, "pip")


def conda_step(release: Version, catalogue: Catalogue) -> Packages:
    order, number = catalogue.order, dotted(release)
    step = conda_environment(catalogue.system, f"cuda-{number}", f"cuda-version={number}", *CONDA.ordered(order))
    assert step
    return step._replace(megabytes=megabytes(order))


def from_conda(release: Version, folder: str, catalogue: Catalogue) -> tuple[list[Step], Toolkit]:
    """No compiler comes along, since this folder goes first on PATH."""
    return [conda_step(release, catalogue)], planned(folder, release, "conda", f"/targets/{catalogue.arch}-linux")


def archives(release: Version, folder: str, catalogue: Catalogue) -> tuple[list[Step], Toolkit]:
    parts = ARCHIVES.ordered(catalogue.order)
    step = Redist(catalogue.manifest(release), f"linux-{catalogue.arch}", parts, catalogue.cached(), folder)
    return [step, Link(f"{folder}/lib64", "lib")], planned(folder, release)._replace(lib=f"{folder}/lib64")
