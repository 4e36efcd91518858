"""Which system this is, who is asking, and with what environment."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from cudadoctor.facts.system import JOB_VARIABLES, Interpreter, Line, System
from cudadoctor.host.machine import Host
from cudadoctor.support.tables import table
from cudadoctor.support.versions import version

VARIABLES = (
    *("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH"),
    *("SHELL", "ZDOTDIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"),
    *("CUDA_HOME", "CUDA_PATH", "CUDA_VISIBLE_DEVICES", "NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"),
    *("CUDACXX", "CUDAHOSTCXX", "CUDAARCHS", "TORCH_CUDA_ARCH_LIST", "VIRTUAL_ENV", "CONDA_PREFIX"),
    *("NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES", "COLAB_RELEASE_TAG", "COLAB_GPU"),
    *("CUDADOCTOR_MIRROR", "CUDADOCTOR_FINGERPRINT"),
    *(*JOB_VARIABLES, "SLURM_JOB_GPUS", "SLURM_STEP_GPUS"),
)
PROGRAMS = (
    *("bash", "zsh", "fish"),
    *("sudo", "micromamba", "mamba", "conda", "uv", "docker", "podman"),
    *("dkms", "akmods", "update-initramfs", "dracut", "mkinitcpio", "ubuntu-drivers", "prime-select", "systemctl"),
    *("nvidia-modprobe", "nvidia-ctk", "nv-fabricmanager", "update-alternatives"),
    *("sbatch", "srun", "qsub", "bsub"),
)
START_UP_FILES = (
    *("/etc/environment", "/etc/profile", "/etc/bash.bashrc", "/etc/bashrc", "/etc/zsh/zshrc"),
    *(".profile", ".bash_profile", ".bash_login", ".bashrc", ".bash_aliases", ".zshenv", ".zprofile", ".zshrc"),
    ".config/fish/config.fish",
)
ASSIGNMENT = re.compile(r"""(?:^|[\s;])(?:set\s+(?:-\w+\s+)+(\w+)\s+([^;#]*)|(\w+)=((?:"[^"]*"|'[^']*'|[^\s;"'])*))""")


def common(host: Host, user: str = "") -> System:
    """What is found the same way on every platform."""
    return System(
        user=user or host.env.get("USER", ""),
        home=host.home,
        env={name: host.env[name] for name in VARIABLES if name in host.env},
        programs={name: path for name in PROGRAMS if (path := host.admin_tool(name)) and usable(host, name, user)},
        assignments=tuple(assignments(host)),
        interpreter=Interpreter(host.interpreter, host.has_module("pip")),
    )


def probe(host: Host) -> System:
    import pwd

    fields = os_release(host.peek("/etc/os-release") or host.peek("/usr/lib/os-release"))
    kernel, glibc, user, board = os.uname().release, "", "", jetson(host)
    with suppress(ValueError, OSError):  # another C library
        glibc = os.confstr("CS_GNU_LIBC_VERSION") or ""
    with suppress(KeyError):  # a container run with a bare user id
        user = pwd.getpwuid(os.geteuid()).pw_name
    return common(host, user)._replace(
        platform="wsl" if "microsoft" in kernel.lower() or host.exists("/dev/dxg") else "jetson" if board else "linux",
        name=fields.get("PRETTY_NAME", "Linux") + f" on {board}" * bool(board),
        distros=(*fields.get("ID", "").split(), *fields.get("ID_LIKE", "").split()),
        release=fields.get("VERSION_ID", ""),
        codename=fields.get("UBUNTU_CODENAME") or fields.get("DEBIAN_CODENAME") or fields.get("VERSION_CODENAME", ""),
        machine=os.uname().machine,
        kernel=kernel,
        glibc=version(glibc),
        container=container(host),
        systemd=host.peek("/proc/1/comm").strip() == "systemd",
        root=os.geteuid() == 0,
    )


def jetson(host: Host) -> str:
    """The board's software, such as "Jetson (L4T 36.4.3, JetPack 6.2)". Nothing on any other machine."""
    found = re.match(r"# R(\d+) \(\w+\), REVISION: ([\d.]+)", host.peek("/etc/nv_tegra_release"))
    if not found:
        return "Jetson" * ("nvidia,tegra" in host.peek("/proc/device-tree/compatible"))
    l4t, jetpacks = f"{found[1]}.{found[2]}", table("jetson")["jetpack"]
    prefix = max((prefix for prefix in jetpacks if f"{l4t}.".startswith(f"{prefix}.")), key=len, default="")
    return f"Jetson (L4T {l4t}" + (f", JetPack {jetpacks[prefix]})" if prefix else ")")


def usable(host: Host, program: str, user: str) -> bool:
    """sudo is installed on every cluster, and asking it is logged, so whether it may work is told by signs."""
    if program != "sudo" or host.platform != "linux" or os.geteuid() == 0:
        return True
    admins = re.findall(r"^(?:sudo|wheel|admin|google-sudoers):[^:]*:(\d+):", host.peek("/etc/group"), re.M)
    signs = (f"/etc/sudoers.d/{user}", f"{host.home}/.sudo_as_admin_successful")
    return any(int(gid) in os.getgroups() for gid in admins) or any(map(host.exists, signs))


def os_release(text: str) -> dict[str, str]:
    return {name: value.strip("\"'\r ") for name, value in re.findall(r"^(\w+)=(.*)", text, re.M)}


def container(host: Host) -> str:
    engines = {
        "kubernetes": "KUBERNETES_SERVICE_HOST" in host.env or host.exists("/var/run/secrets/kubernetes.io"),
        "apptainer": "APPTAINER_CONTAINER" in host.env
        or "SINGULARITY_CONTAINER" in host.env
        or host.exists("/.singularity.d"),
        "enroot": "ENROOT_PID" in host.env,
        "podman": host.exists("/run/.containerenv"),
        "docker": host.exists("/.dockerenv") or ":/docker/" in host.peek("/proc/1/cgroup"),
    }
    named = host.peek("/run/systemd/container").strip() or host.env.get("container", "")
    return next((engine for engine, found in engines.items() if found), "" if named == "wsl" else named)


def assignments(host: Host) -> Iterator[Line]:
    """Only the assignment itself is kept: the rest of its line may hold a secret."""
    for name in (*host.glob("/etc/profile.d", "*.sh"), *START_UP_FILES):
        path = os.path.join(host.home, name)
        for number, line in enumerate(host.peek(path, 1 << 20).split("\n"), 1):
            if ("PATH" in line or "CUDA" in line or "NVCC" in line) and not line.lstrip().startswith("#"):
                for found in ASSIGNMENT.finditer(line[:4096]):
                    variable, value = found[1] or found[3], found[2] or found[4] or ""
                    if variable in VARIABLES:
                        yield Line(path, number, f"{variable}={value.strip()}")
