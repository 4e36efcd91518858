"""One toolkit, read the way its own nvcc reads it: through nvcc.profile and the headers."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from cudadoctor.errors import Unanswered
from cudadoctor.facts.toolchain import Layout, Toolkit
from cudadoctor.host.machine import Host
from cudadoctor.probes.loader import SYSTEM_FOLDERS, TRIPLE
from cudadoctor.probes.toolchain.dialects import dialect
from cudadoctor.support.versions import Version, version

SYSTEM_HEADERS = ("/usr/local/include", "/usr/include")
TOOLS = ("cicc", "ptxas", "cudafe++", "fatbinary", "nvlink")
HEADERS = ("cuda_runtime.h", "cuda_runtime_api.h")
CLASHING_MATH = ("sinpi", "rsqrt")  # C23 gave these names to glibc too


def inspect(host: Host, nvcc: str, flags: Sequence[str] = ()) -> Toolkit:
    asked_version, asked_targets = (host.start([nvcc, option]) for option in ("--version", "--list-gpu-code"))
    root = os.path.dirname(os.path.dirname(nvcc))
    found = with_headers(host, with_files(host, Toolkit(root, nvcc, (), layout(host, root)), flags))
    code, text = asked_version.output()
    number = re.search(r"release [\d.]+, V(\d+\.[\d.]+)", text)
    if not number:
        raise Unanswered(f"{nvcc} --version gave status {code} and no version: {text.strip()[:200]!r}")
    environment = re.match(r"(.*)/lib(64)?/python[^/]+/site-packages/nvidia/cu\d+$", root)
    python = f"{environment[1]}/bin/python" if environment else ""
    return found._replace(
        foreign=foreign_tools(host, found, version(number[1])[:2]),
        version=version(number[1]),
        architectures=tuple(sorted({int(n) for n in re.findall(r"^sm_(\d+)", asked_targets.output().text, re.M)})),
        parts=wheel_versions(host, root) if found.layout == "pip" else {},
        interpreter=python * host.exists(python),
        writable=host.may(root, os.W_OK),
    )


def with_files(host: Host, toolkit: Toolkit, flags: Sequence[str]) -> Toolkit:
    """Where nvcc will look for its tools, headers and libraries, and which of them it will not find."""
    root, here, names = toolkit.root, os.path.dirname(toolkit.nvcc), dialect(host.platform)
    profile = read_profile(host, here)

    def folders(option: str, variable: str) -> list[str]:
        given = re.findall(rf'"{option}([^"]+)"|(?<!\S){option}(\S+)', profile.get(variable, ""))
        return [os.path.normpath(quoted or bare) for quoted, bare in given]

    def under_root(parts: Sequence[str]) -> list[str]:
        return [os.path.join(root, *part.split("/")) for part in parts]

    tools = [os.path.normpath(folder) for folder in profile.get("PATH", "").split(os.pathsep) if folder]
    tool_folders = [*tools, *under_root(["bin", "nvvm/bin"]), *host.folders("PATH")]
    includes = [
        *folders("-I", "INCLUDES"),
        *option_values(flags, "-I", "-isystem"),
        *host.folders("CPATH"),
        *SYSTEM_HEADERS,
    ]
    usual = under_root(names.lib_folders)
    usual += under_root([f"{target}/lib"] if (target := profile.get("_TARGET_DIR_")) else [])
    searched = [*(folders("-L", "LIBRARIES") or usual), *option_values(flags, "-L"), *host.folders("LIBRARY_PATH")]
    searched += [*SYSTEM_FOLDERS, "/usr/local/lib"]
    include = host.find(HEADERS[0], includes) or includes[0]
    lib = host.find(names.archives[0], [*searched, *usual]) or host.find("", usual)
    lib = usual[0] if lib and host.real(usual[0]) == host.real(lib) else lib  # the name that people know
    runtimes = [
        (name, folder)
        for folder in under_root(names.runtime_folders) or [lib]
        for name in re.findall(names.runtime, " ".join(host.names(folder)))
    ]
    runtime, runtime_folder = min(runtimes, key=lambda pair: len(pair[0]), default=("", ""))

    missing = [tool for tool in TOOLS if not host.find(tool + names.exe, tool_folders)]
    missing += [header for header in HEADERS if not host.find(header, includes)]
    missing += ["crt/host_config.h"] * ("#if" not in guards(host, include))
    missing += [archive for archive in names.archives if not host.find(archive, [*searched, lib])]
    missing += ["libdevice"] * (
        not host.glob(profile.get("NVVMIR_LIBRARY_DIR", f"{root}/nvvm/libdevice"), "libdevice*.bc")
    )
    missing += ["nvcc.profile"] * (not profile)
    return toolkit._replace(
        include=include,
        lib=lib,
        runtime=runtime,
        runtime_folder=runtime_folder,
        missing=tuple(missing),
        unlinkable=bool(lib) and not host.find(names.archives[0], searched),
        tools=tuple(tools or [here]),
        system_headers=host.real(include) in map(host.real, option_values(flags, "-isystem", "--system-include")),
    )


def foreign_tools(host: Host, toolkit: Toolkit, release: Version) -> tuple[str, ...]:
    """Debian keeps most of nvcc's tools in /usr/bin, where any other toolkit on PATH shadows them."""
    paths = [host.which(tool, first=toolkit.tools) for tool in TOOLS] if toolkit.home == "/usr" else []
    outside = [path for path in paths if path and os.path.dirname(path) not in ("/usr/bin", "/bin", *toolkit.tools)]

    def breaks(path: str) -> bool:
        """It is dead; or it reads the PTX, and is too old for it or has dropped nvcc's default target."""
        theirs = version(host.run(path, "--version").text.partition(" release ")[2])
        unfit = theirs < release or release < (13,) <= theirs
        return not theirs or (unfit and path.endswith(("ptxas", "nvlink")))

    return tuple(filter(breaks, outside))


def guards(host: Host, include: str) -> str:
    """host_config.h moved into crt/ with CUDA 9, and the file that is left only includes that one."""
    old = host.peek(f"{include}/host_config.h")
    return old if "#if __GNUC__" in old else host.read(f"{include}/crt/host_config.h")


def with_headers(host: Host, toolkit: Toolkit) -> Toolkit:
    include = toolkit.include
    math = host.read_bytes(f"{include}/crt/math_functions.h")
    limits = compiler_limits(guards(host, include))
    return toolkit._replace(
        limits={"gcc": (0, 0)} if host.platform == "darwin" else limits,  # no GNU gcc is taken there
        plain_math=tuple(name for name in CLASHING_MATH if f" {name}(double x);".encode() in math),
    )


def option_values(flags: Sequence[str], *options: str) -> list[str]:
    """What follows an option of nvcc's, in any of its spellings: `-I x`, `-I=x` or `-Ix`."""
    values = []
    for flag, following in zip(flags, [*flags[1:], ""]):
        for option in options:
            if flag == option:
                values.append(following)
            elif flag.startswith(f"{option}=") or (len(option) == 2 and flag.startswith(option)):
                values.append(flag[len(option) :].removeprefix("="))
    return values


def read_profile(host: Host, here: str) -> dict[str, str]:
    text = host.read(f"{here}/nvcc.profile")
    machine = TRIPLE.partition("-")[0]
    names = ("sbsa", machine) if machine == "aarch64" else (machine,)
    target = next((f"targets/{name}-linux" for name in names if host.exists(f"{here}/../targets/{name}-linux")), "")
    known = {"_HERE_": here, "_TARGET_DIR_": target, "_TARGET_SIZE_": "" if target else "64"}
    return evaluate_profile(text, known | {"_NVVM_BRANCH_": "nvvm", "_SPACE_": " "}) if text else {}


def evaluate_profile(text: str, known: dict[str, str]) -> dict[str, str]:
    values = dict(known)
    for name, operator, written in re.findall(r"^(\w+)[ \t]*(\+=|=\+|\?=|=)(.*)", text, re.M):
        value = re.sub(r"\$\((\w+)\)", lambda found: values.get(found[1], ""), written.strip())[:65536]
        old = values.get(name, "")
        values[name] = {"=": value, "+=": value + old, "=+": old + value, "?=": old or value}[operator]
    return values


def compiler_limits(header: str) -> dict[str, tuple[int, int]]:
    """The `#if` conditions in host_config.h. Its messages are sometimes off by one, so they are not read."""
    limits = {}
    if gcc := re.search(r"#if __GNUC__ > (\d+)", header):
        limits["gcc"] = (0, int(gcc[1]))
    if clang := re.search(r"#if \(?__clang_major__ (>=?) +(\d+).*\s+#error -- unsupported clang", header):
        limits["clang"] = (0, int(clang[2]) - (clang[1] == ">="))
    if msvc := re.search(r"#if _MSC_VER < (\d+) \|\| _MSC_VER (>=?) (\d+)", header):
        limits["msvc"] = (int(msvc[1]), int(msvc[3]) - (msvc[2] == ">="))
    return limits


def layout(host: Host, root: str) -> Layout:
    if re.search(r"\bnvidia[/\\]cu\d+$", root):
        return "pip"
    if host.exists(f"{root}/conda-meta"):
        return "conda"
    if host.exists(f"{root}/bin/cuda-uninstaller"):
        return "runfile"
    if "/hpc_sdk/" in root:
        return "hpc-sdk"
    return "distro" if root in ("/usr", "/usr/lib/nvidia-cuda-toolkit", "/opt/cuda") else "nvidia"


def wheel_versions(host: Host, root: str) -> dict[str, Version]:
    names = host.names(os.path.dirname(os.path.dirname(root)))
    wheels = re.findall(
        r"^(nvidia_(?:nvvm|cuda_(?:crt|runtime|nvcc)))-(.+)\.dist-info$", "\n".join(sorted(names)), re.M
    )
    return {name.replace("_", "-"): version(number) for name, number in wheels}
