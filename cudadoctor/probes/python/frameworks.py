"""What each framework was built for, read from the files that it ships."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cudadoctor.compat.frameworks import providers, site_of
from cudadoctor.facts.python import Accelerator, Companion, Framework, Package, Python
from cudadoctor.host.machine import Host
from cudadoctor.probes.python.elf import read_elf, section
from cudadoctor.probes.python.packages import requirement
from cudadoctor.support.tables import table
from cudadoctor.support.versions import Version, version


def frameworks(host: Host, python: Python) -> Iterator[Framework]:
    for reader in (torch, jax, tensorflow, cupy, onnxruntime):
        if found := reader(host, python):
            package = python.packages.get(found.package)
            installer = host.peek(f"{package.info}/INSTALLER", 64).strip() if package else ""
            if python.kind == "conda" and installer not in ("pip", "uv") and from_conda(host, python, found):
                installer = "conda"
            yield found._replace(installer=installer or "pip", build="CUDA" if found.cuda else found.build)


def from_conda(host: Host, python: Python, framework: Framework) -> bool:
    name = "pytorch" if framework.name == "torch" else framework.name
    return bool(host.glob(python.prefix, f"conda-meta/{name}-*.json"))


def assigned(source: str, name: str) -> str:
    """The text that a generated module gives a variable, with or without an annotation."""
    found = re.search(rf"""^{name}(?:: *[^=\n]+)? *= *["']([^"'\n]*)""", source, re.M)
    return found[1] if found else ""


def tagged(number: str) -> Version:
    """The release in a local version: 12.8 in 2.8.0+cu128."""
    found = re.search(r"\+cu(?:da)?([0-9]{1,2}?)([0-9])(?![0-9])", number)
    return (int(found[1]), int(found[2])) if found else ()


def targets(text: str, kind: str) -> tuple[int, ...]:
    return tuple(sorted({int(number) for number in re.findall(rf"{kind}_([0-9]{{2,3}})", text)}))


def released_with(package: Package, name: str) -> Version:
    """The table's word, for a distribution whose own files do not tell."""
    rows = (row for row in table("frameworks")["released"] if row["name"] == name)
    number = version(package.version)[:2]
    return next((version(row["cuda"]) for row in rows if version(row["from"]) <= number <= version(row["to"])), ())


def torch(host: Host, python: Python) -> Framework | None:
    package, site = python.packages.get("torch"), host.find("torch/version.py", python.site_packages)
    source = host.peek(f"{site}/torch/version.py", 1 << 16) if site else ""
    number = assigned(source, "__version__") or (package.version if package else "")
    if not number:
        return None
    cuda = version(assigned(source, "cuda"))[:2] or tagged(number)
    cpu = "+cpu" in number or re.search(r"^cuda\b.*= *None", source, re.M)
    other: Accelerator = "ROCm" if assigned(source, "hip") else "XPU" if "+xpu" in number else "CPU" if cpu else ""
    listed = torch_architectures(host, f"{site}/torch/lib/libtorch_python.so") if cuda and site else ""
    companions = [python.packages[name] for name in ("torchvision", "torchaudio") if name in python.packages]
    return Framework("torch", number.partition("+")[0], other, cuda, site, "torch")._replace(
        architectures=targets(listed, "sm"),
        ptx=targets(listed, "compute"),
        companions=tuple(torch_companion(host, package) for package in companions),
    )


def torch_architectures(host: Host, library: str) -> str:
    """What torch.cuda.get_arch_list() returns is a string constant, in the megabyte of them that the library has."""
    constants = section(host, read_elf(host, library), b".rodata")
    lists = re.findall(rb"sm_[0-9]{2,3}[af]?(?: (?:sm|compute)_[0-9]{2,3}[af]?)*(?=\0)", constants)
    return bytes(max(lists, key=len, default=b"")).decode()


def torch_companion(host: Host, package: Package) -> Companion:
    number = assigned(host.peek(f"{site_of(package)}/{package.name}/version.py", 4096), "__version__")
    number = number or package.version
    return Companion(package, requirement(host, package, "torch", "=="), tagged(number), "+cpu" in number)


def jax(host: Host, python: Python) -> Framework | None:
    library = python.packages.get("jaxlib")
    package = python.packages.get("jax")
    if not package:
        return None
    plugins = [one for name, one in sorted(python.packages.items()) if re.fullmatch(r"jax-cuda\d+-plugin", name)]
    plugins = [one for one in plugins if library and one.version == library.version][:1] or plugins[:1]
    found = Framework("jax", package.version, "CPU", (), site_of(package), "jax")
    if plugins:
        companion = Companion(library, plugins[0].version) if library else None
        cuda = version(plugins[0].name)
        return found._replace(cuda=cuda, site=site_of(plugins[0]), companions=(companion,) if companion else ())
    if library and "+cuda" in library.version:  # before plugins
        return found._replace(cuda=version(library.version.partition("+")[2]))
    if any(name.startswith("jax-rocm") for name in python.packages):
        return found._replace(build="ROCm")
    built_in = not library or host.glob(site_of(library), "jaxlib/cuda/*.so") or host.glob(found.site, "jax_plugins/*")
    return found._replace(build="") if built_in else found


def tensorflow(host: Host, python: Python) -> Framework | None:
    packages = providers(python.packages, "tensorflow")
    if not packages:
        return None
    package, site = packages[0], site_of(packages[0])
    found = Framework("tensorflow", package.version, "", (), site, package.name)
    source = host.peek(f"{site}/tensorflow/python/platform/build_info.py", 1 << 16)
    cpu_name = any(one.name.endswith(("cpu", "intel")) for one in packages)
    if not re.search(r"is_cuda_build\W+True", source) and ("is_cuda_build" in source or cpu_name):
        return found._replace(build="ROCm" if package.name.endswith("rocm") else "CPU")
    header = host.peek(f"{site}/tensorflow/include/third_party/gpus/cuda/cuda_config.h", 1 << 16)
    defined = dict(re.findall(r"^#define TF_CUDA_(\w+) (.*)", header, re.M))
    cuda = version(source.partition("'cuda_version'")[2][:16] or defined.get("VERSION", ""))[:2]
    listed = tuple(map(int, re.findall(r"[0-9]{2,3}", defined.get("COMPUTE_CAPABILITIES", ""))))
    return found._replace(  # its compute_NN stands for machine code too, and its newest target has PTX
        cuda=cuda if len(cuda) == 2 and cuda[0] < 64 else released_with(package, "tensorflow"),  # 64_112 on Windows
        architectures=targets(source, "(?:sm|compute)") or listed,
        ptx=targets(source, "compute") or listed[-1:],
    )


def present(python: Python, packages: list[Package]) -> Package:
    """Of rival distributions, the one whose files are on disk."""
    whole = {overlap.on_disk for overlap in python.overlaps}
    return next((package for package in packages if package.name in whole), packages[-1])


def cupy(host: Host, python: Python) -> Framework | None:
    packages = providers(python.packages, "cupy")
    if not packages:
        return None
    package = present(python, packages)
    named = re.fullmatch(r"cupy-cuda([0-9]+)([0-9x])", package.name)
    pinned = host.glob(python.prefix, "conda-meta/cuda-version-*.json") if package.name == "cupy" else ()
    cuda = version(f"{named[1]}.{named[2]}" if named else pinned[0].rpartition("/")[2] if pinned else "")
    build: Accelerator = "ROCm" if "rocm" in package.name else "CUDA"
    return Framework("cupy", package.version, build, cuda, site_of(package), package.name)


def onnxruntime(host: Host, python: Python) -> Framework | None:
    packages = providers(python.packages, "onnxruntime")
    if not packages:
        return None
    package = next((one for one in packages if one.name == "onnxruntime-gpu"), packages[0])
    folder = f"{site_of(package)}/onnxruntime/capi"
    provider = read_elf(host, f"{folder}/libonnxruntime_providers_cuda.so")
    found = Framework("onnxruntime", package.version, "CUDA", (), site_of(package), package.name)
    if not provider and package.name != "onnxruntime-gpu":
        return found._replace(build="CPU" if package.name == "onnxruntime" else "")
    stated = assigned(host.peek(f"{folder}/build_and_package_info.py", 4096), "cuda_version")
    runtime = next((name for name in (provider.needed if provider else ()) if name.startswith("libcudart.")), "")
    return found._replace(cuda=version(stated)[:2] or version(runtime)[:1] or released_with(package, "onnxruntime"))
