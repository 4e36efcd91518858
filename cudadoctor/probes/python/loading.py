"""The dynamic loader's own steps, followed for the CUDA libraries without loading one."""

from __future__ import annotations

from collections.abc import Sequence

from cudadoctor.facts.driver import Library, Loader
from cudadoctor.facts.python import Python
from cudadoctor.host.machine import Host
from cudadoctor.probes.loader import system_folders
from cudadoctor.probes.python.elf import Elf, read_elf
from cudadoctor.support.versions import Version, dotted

WHEELS = {  # the libraries that are followed, and the wheel that brings each
    "cudart": "cuda-runtime",
    "nvrtc": "cuda-nvrtc",
    "cublas": "cublas",
    "cublasLt": "cublas",
    "cudnn": "cudnn",
    "cusparse": "cusparse",
    "nvJitLink": "nvjitlink",
    "nccl": "nccl",
}


def stem(soname: str) -> str:
    return soname.partition(".")[0].removeprefix("lib")


def sonames_for(cuda: Version, cudnn: Version) -> dict[str, str]:
    """By each library's name. One that this CUDA lacks, or whose soname cannot be told, is left out."""
    major = cuda[0]
    numbers: dict[str, Version] = {"cublas": (major,), "cublasLt": (major,), "nccl": (2,)}
    if major >= 12:
        numbers |= {"cudart": (major,), "nvrtc": (major,), "nvJitLink": (major,)}
    elif major == 11:
        numbers["cudart"] = (11, 0)
        if cuda == (11,) or cuda >= (11, 2):
            numbers["nvrtc"] = (11, 2)
    else:
        numbers["cudart"] = cuda
    if major <= 13:  # cuSPARSE has a major number of its own, which is still 12 in CUDA 13
        numbers["cusparse"] = (min(major, 12),)
    if cudnn:
        numbers["cudnn"] = cudnn[:1]
    return {name: f"lib{name}.so.{dotted(number)}" for name, number in numbers.items()}


def wheel_folders(host: Host, python: Python, cuda: Version) -> list[str]:
    """From CUDA 13 the toolkit's wheels share one folder."""
    names = (f"cu{cuda[0]}", *(wheel.replace("-", "_") for wheel in WHEELS.values()))
    sites = [site for site in python.site_packages if host.exists(f"{site}/nvidia")]
    return [path for site in sites for name in names if host.exists(path := f"{site}/nvidia/{name}/lib")]


class Process:
    """The libraries in a Python process, as it imports one framework."""

    def __init__(self, host: Host, python: Python, cuda: Version, loader: Loader, last_resort: Sequence[str]) -> None:
        self.host = host
        self.loader = loader
        self.loaded: dict[str, Library | None] = {}  # by soname; None for one that is nowhere
        self.wheels = wheel_folders(host, python, cuda)
        self.interpreter_rpath = [f"{python.prefix}/lib"] if python.kind == "conda" else []
        self.last_folders = (*system_folders(host), *self.wheels, *self.interpreter_rpath, *last_resort)

    def among(self, soname: str, folders: Sequence[str]) -> Library | None:
        folder = self.host.find(soname, folders)
        return Library(f"{folder}/{soname}", self.host.real(f"{folder}/{soname}")) if folder else None

    def search(self, soname: str, rpath: Sequence[str], runpath: Sequence[str]) -> Library | None:
        """The loader's order. Where it finds nothing, frameworks go on to look in the wheels for themselves."""
        copies = self.loader.libraries.get(soname, ())
        return (
            self.among(soname, () if runpath else rpath)
            or next((copy for copy in copies if copy.entry), None)
            or self.among(soname, runpath)
            or next(iter(copies), None)
            or self.among(soname, self.last_folders)
        )

    def load(self, first: Elf, opens: Sequence[str] = ()) -> None:
        """Breadth first, as the loader goes. A soname that is loaded already is never looked for again."""
        queue = [(first._replace(needed=(*first.needed, *opens)), self.interpreter_rpath)]
        for elf, inherited in queue:
            rpath = inherited if elf.runpath else [*elf.rpath, *inherited]
            for soname in elf.needed:
                if stem(soname) in WHEELS and soname not in self.loaded:
                    copy = self.loaded[soname] = self.search(soname, rpath, elf.runpath)
                    if copy and (dependency := read_elf(self.host, copy.path)):
                        queue.append((dependency, rpath))

    def preload(self, soname: str, copy: Library | None) -> None:
        if copy and soname not in self.loaded:
            self.loaded[soname] = copy
            self.load(read_elf(self.host, copy.path) or Elf(copy.path, {}))
