"""Which copy of each CUDA library a framework will load, found by following the dynamic loader's own steps."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from cudadoctor.facts.driver import Library, Loader
from cudadoctor.facts.python import Framework, Loaded, Package, Python
from cudadoctor.facts.toolchain import DEFAULT_LINK
from cudadoctor.host.machine import Host
from cudadoctor.probes.loader import system_folders
from cudadoctor.probes.python.elf import Elf, read_elf, section
from cudadoctor.probes.python.packages import requirement
from cudadoctor.support.versions import Version, version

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
NATIVE = {  # each framework's library that uses CUDA's, and those that it opens while it runs and cannot do without
    "torch": ("torch/lib/libtorch_cuda.so", ()),
    "jax": ("jax_plugins/xla_cuda{major}/xla_cuda_plugin.so", ("cudart", "cublas", "cudnn", "cusparse")),
    "tensorflow": ("tensorflow/libtensorflow_framework.so.2", ("cudart", "cublas", "cudnn", "cusparse")),
    "cupy": ("cupy_backends/cuda/api/runtime.*.so", ("nvrtc",)),
    "onnxruntime": ("onnxruntime/capi/libonnxruntime_providers_cuda.so", ()),
}


def stem(soname: str) -> str:
    return soname.partition(".")[0].removeprefix("lib")


class Process:
    """The libraries in a Python process, as it imports one framework."""

    def __init__(self, host: Host, python: Python, framework: Framework, loader: Loader) -> None:
        self.host, self.loader = host, loader
        self.loaded: dict[str, Library | None] = {}  # by soname; None for one that is nowhere
        folders = (f"cu{framework.cuda[0]}", *(wheel.replace("-", "_") for wheel in WHEELS.values()))
        sites = [site for site in python.site_packages if host.exists(f"{site}/nvidia")]
        self.wheels = [path for site in sites for name in folders if host.exists(path := f"{site}/nvidia/{name}/lib")]
        self.inherited = [f"{python.prefix}/lib"] * (python.kind == "conda")  # the interpreter's own RPATH
        homes = (*host.folders("CUDA_HOME"), *host.folders("CUDA_PATH"), DEFAULT_LINK)
        self.elsewhere = [f"{home}/lib64" for home in homes] if framework.name == "cupy" else []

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
            or self.among(soname, (*system_folders(self.host), *self.wheels, *self.inherited, *self.elsewhere))
        )

    def load(self, first: Elf, opens: Sequence[str] = ()) -> None:
        """Breadth first, as the loader goes. A soname that is loaded already is never looked for again."""
        queue = [(first._replace(needed=(*first.needed, *opens)), self.inherited)]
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


def with_libraries(host: Host, python: Python, framework: Framework, loader: Loader) -> Framework:
    if host.platform != "linux":
        return framework
    process = Process(host, python, framework, loader)
    pattern, opens = NATIVE[framework.name]
    paths = host.glob(framework.site, pattern.format(major=framework.cuda[0])) if framework.site else []
    native = read_elf(host, host.real(paths[0])) if paths else None
    asks = {name: required(host, python, framework, name) for name in ("cudnn", "nccl")}
    cudnn = asks["cudnn"] or number_of(wheel_for(python, framework, "cudnn"))
    sonames = sonames_for(framework.cuda, cudnn)

    forced = [path for path in host.env.get("LD_PRELOAD", "").replace(":", " ").split() if os.path.isabs(path)]
    for path in filter(host.exists, forced):
        process.preload(sonames.get(stem(os.path.basename(path)), path), Library(path, host.real(path)))
    for name in filter(sonames.__contains__, preloads(host, framework)):
        process.preload(sonames[name], process.among(sonames[name], process.wheels))
    if native:
        process.load(native, [sonames[name] for name in opens if name in sonames])
        absent = [soname for soname, copy in process.loaded.items() if not copy]
    else:  # its own search path is unknown, so it is taken to be the usual one of a wheel
        usual = Elf("", {}, runpath=tuple(process.wheels))
        process.load(usual, [sonames[name] for name in ("cudart", "cudnn", "nvJitLink") if name in sonames])
        bundled = framework.name == "torch" or wheel_for(python, framework, "cudart")
        absent = [] if bundled or process.loaded[sonames["cudart"]] else [sonames["cudart"]]

    copies = {stem(soname): copy for soname, copy in process.loaded.items() if copy}
    own = {host.real(folder) for folder in process.wheels}

    def describe(name: str) -> Loaded:
        copy, wheel = copies[name], wheel_for(python, framework, name)
        foreign = os.path.dirname(copy.real) not in own
        number = (() if foreign else number_of(on_disk(python, wheel))) or library_version(host, name, copy)
        needs = asks.get(name, ())
        if name == "nvJitLink" and "cusparse" in copies:
            needs = linker_interface(host, copies["cusparse"])
        elif name == "cublasLt" and "cublas" in copies and os.path.dirname(copies["cublas"].real) in own:
            needs = number_of(wheel)
        if not native:
            needs = needs or (number_of(wheel) if copy.entry else ())
        return Loaded(name, copy, number, needs[:2], wheel, foreign, copy.path in forced)

    libraries = tuple(describe(name) for name in ("cudnn", "nvJitLink", "nccl", "cublasLt") if name in copies)
    emptied = dict.fromkeys(filter(None, (wheel_for(python, framework, stem(soname)) for soname in absent)))
    found = framework._replace(native=native.path if native else "", libraries=libraries)
    return found._replace(absent=tuple(absent), emptied=tuple(emptied))


def sonames_for(cuda: Version, cudnn: Version) -> dict[str, str]:
    major = cuda[0]
    numbers = {
        "cudart": "11.0" if major == 11 else major if major > 11 else ".".join(map(str, cuda)),
        "nvrtc": major if major > 11 else "11.2" * (cuda == (11,) or cuda >= (11, 2)),
        "cublas": major,
        "cublasLt": major,
        "cusparse": min(major, 12) * (major <= 13),  # it has a major number of its own
        "nvJitLink": major * (major >= 12),
        "cudnn": cudnn[0] if cudnn else 0,
        "nccl": 2,
    }
    return {name: f"lib{name}.so.{number}" for name, number in numbers.items() if number}


def preloads(host: Host, framework: Framework) -> Iterator[str]:
    """The wheels' libraries that the framework's Python code opens by path before anything else, in its order."""
    if framework.name == "jax":
        source = host.peek(f"{framework.site}/jax_plugins/xla_cuda{framework.cuda[0]}/__init__.py")
        yield from re.findall(r'"lib(\w+)\.so', source.partition("def _load_nvidia_libraries")[2])
    elif framework.name == "torch":
        source = host.peek(f"{framework.site}/torch/__init__.py", 1 << 16)
        workaround = source.partition("/proc/self/maps")[2].partition("except")[0]
        chosen = re.findall(r'_preload_cuda_deps\("\w+", "lib(\w+)\.so', workaround)
        yield from chosen or re.findall(r'"lib(\w+)\.so\.\*', source if "_preload_cuda_deps(" in workaround else "")
    elif framework.name == "cupy":
        yield "nvrtc"


def wheel_for(python: Python, framework: Framework, name: str) -> Package | None:
    """From CUDA 13, the toolkit's own wheels have no -cuNN in their names."""
    plain = python.packages.get(f"nvidia-{WHEELS[name]}") if framework.cuda >= (13,) else None
    return python.packages.get(f"nvidia-{WHEELS[name]}-cu{framework.cuda[0]}") or plain


def on_disk(python: Python, wheel: Package | None) -> Package | None:
    overlap = next((overlap for overlap in python.overlaps if wheel in overlap.packages), None)
    return python.packages.get(overlap.on_disk) if overlap else wheel


def number_of(package: Package | None) -> Version:
    return version(package.version) if package else ()


def required(host: Host, python: Python, framework: Framework, name: str) -> Version:
    major = framework.cuda[0]
    package = python.packages.get(f"jax-cuda{major}-plugin" if framework.name == "jax" else framework.package)
    return version(requirement(host, package, f"nvidia-{name}-cu{major}")) if package else ()


def library_version(host: Host, name: str, copy: Library) -> Version:
    """From the file's name, or else from what the library or its header declares."""
    number = version(os.path.basename(copy.real).partition(".so")[2])
    if len(number) > 1:
        return number
    if name == "nvJitLink":
        return linker_interface(host, copy)
    header = host.peek(f"{os.path.dirname(copy.real)}/../include/cudnn_version.h", 1 << 14) if name == "cudnn" else ""
    return tuple(map(int, re.findall(r"#define CUDNN_(?:MAJOR|MINOR) +([0-9]+)", header)))


def linker_interface(host: Host, copy: Library) -> Version:
    """nvJitLink's symbols carry a release: the newest that it offers, or the one that its user asks for."""
    symbols = section(host, read_elf(host, copy.path), b".dynstr")
    found = re.findall(rb"__nvJitLinkCreate_([0-9]+)_([0-9]+)", symbols)
    return max(((int(major), int(minor)) for major, minor in found), default=())
