"""Containers and WSL, where the driver belongs to the host."""

from __future__ import annotations

import errno

from cudadoctor.facts import Facts
from cudadoctor.recipes.systems import manager
from cudadoctor.rule import RUN, Finding, error, rule, warning
from cudadoctor.steps import Packages, Run, advice, fix

from . import phrases
from .shared import RELOAD_LOADER, cuinit, is_compat

GIVE_GPUS = {
    "docker": "Start the container with: docker run --gpus all ...",
    "enroot": "Start the container with NVIDIA_VISIBLE_DEVICES=all.",
    "podman": "Start the container with --device nvidia.com/gpu=all.",
    "apptainer": "Start the container with --nv.",
    "kubernetes": "Give the pod a GPU: resources.limits with nvidia.com/gpu: 1.",
}


@rule(
    "container.no-gpu",
    RUN,
    after=("gpu.passthrough",),
    says=(
        "could not select device driver",
        "unknown or invalid runtime name: nvidia",
        "unknown runtime specified nvidia",
        "the nvidia driver was not detected",
        "nvidia-container-runtime*executable file not found",
        "failed to discover gpu vendor from cdi",
        'nvidia-smi": executable file not found',
        "insufficient nvidia.com/gpu",
        "nvidia-container-runtime-hook*not found",
        "unknown runtime*nvidia",
        'no runtime for "nvidia" is configured',
        "nvidia-container-cli: device error",
        "use the nvidia container toolkit to start this container",
        "incompatible strategy detected",
    ),
    may_say=(
        35,
        *phrases.NO_DEVICE,
        *phrases.NO_DRIVER,
        *phrases.NVML_UNKNOWN,
        phrases.FOUND_NO_DRIVER,
        34,
        *phrases.NO_COMMUNICATION,
    ),
    hints=(
        phrases.NO_GPU_HINT,
        "docker|podman|containerd|nvidia-container|oci~runtime nvidia|--gpus|[gpu]",
        "libcuda.so|libnvidia-ml|nvcuda|nvml.dll",
    ),
)
def no_gpu(facts: Facts) -> Finding | None:
    """The container was started without the host's GPUs.

    A container gets the device files and the driver's libraries from its engine, and only when asked. The host
    needs NVIDIA's container toolkit for that. A driver installed in the image never helps.
    """
    system = facts.system
    if system.container and system.platform == "jetson" and not facts.cuda.starts and not facts.kernel.nodes:
        message = "This container was started without the Jetson's GPU, so CUDA cannot run here."
        return error(message, "there is no /dev/nvmap", fix=advice("Start the container with --runtime nvidia."))
    if not system.container or facts.cuda.starts or facts.cuda.unresponsive or system.platform != "linux":
        return None
    give = GIVE_GPUS.get(system.container, "Start the container with its engine's option for GPUs, such as --gpus all.")
    if not any(node.path[-1].isdigit() for node in facts.kernel.nodes) and not facts.cuda.listed:
        return error(
            "The host has an NVIDIA GPU, but this container was started without it, so CUDA cannot run here.",
            "there is no /dev/nvidia0 or other GPU device file",
            f"the host's driver is {facts.kernel.loaded.version}"
            if facts.kernel.loaded
            else "the host has no driver loaded",
            fix=advice(give if facts.kernel.loaded else f"Have the driver running on the host first. {give}"),
        )
    if not facts.cuda.library and not facts.loader.strays:
        hooked = system.container not in ("apptainer", "podman")  # these bring every library or none
        return error(
            "This container has the GPU's device files but not the driver's libcuda.so.1, so CUDA cannot start.",
            hooked and f"NVIDIA_DRIVER_CAPABILITIES={system.env.get('NVIDIA_DRIVER_CAPABILITIES', '')}",
            fix=advice(give + " Give it NVIDIA_DRIVER_CAPABILITIES=compute,utility too." * hooked),
        )
    return None


@rule(
    "container.gpu-revoked",
    RUN,
    after=("container.no-gpu",),
    says=phrases.NVML_UNKNOWN,
    may_say=(
        *phrases.NO_DEVICE,
        "can't initialize nvml",
        "/dev/nvidia*operation not permitted",
        *phrases.UNKNOWN_ERROR,
        304,
    ),
)
def gpu_revoked(facts: Facts) -> Finding | None:
    """A running container has lost its right to the GPUs.

    With systemd cgroups, a `systemctl daemon-reload` on the host can take back the devices that NVIDIA's hook
    granted. The files are still there, and opening them is refused.
    """
    refused = [node.path for node in facts.kernel.nodes if node.error == errno.EPERM]
    granted = [node for node in facts.kernel.nodes if node.path[-1].isdigit() and not node.error]
    if not facts.system.container or not refused or (granted and "/dev/nvidiactl" not in refused):
        return None
    return error(
        "This container may no longer open the GPU's device files, so new CUDA programs cannot start.",
        f"opening {', '.join(refused)} gives EPERM",
        fix=advice("Restart the container. Passing the GPUs by CDI (--device nvidia.com/gpu=all) prevents a repeat."),
    )


@rule(
    "container.stale-cdi",
    says=(
        "unresolvable cdi devices",
        "cdi device injection failed",
        "failed to inject cdi devices",
        "failed to stat cdi host device",
        "cannot stat*libnvidia*no such file",
        "cannot stat*_nvidia.so*no such file",
        *phrases.combine("error stat'ing file|failed to stat|error mounting", "*libnvidia|*_nvidia.so|*libcuda.so"),
        "failed to fulfil mount request*nvidia",
        "setting up cdi devices",
    ),
    hints=(
        "cdi nvidia",
        "oci~runtime|crun|runc nvidia .so no~such~file",
    ),
)
def stale_cdi(facts: Facts) -> Finding | None:
    """The GPUs' description for container engines is out of date.

    A CDI specification names the driver's files by version, so every driver upgrade outdates it.
    """
    spec = next((spec for spec in facts.sources.cdi if spec.missing), None)
    if not spec:
        return None
    generate = Run(("nvidia-ctk", "cdi", "generate", f"--output={spec.path}"), root=True)
    return warning(
        f"{spec.path} names driver files that no longer exist, so containers that ask for a GPU by CDI cannot start.",
        f"{spec.missing[0]} is gone" + f", and {len(spec.missing) - 1} more" * (len(spec.missing) > 1),
        fix=fix("Generate it again.", generate)
        if "nvidia-ctk" in facts.system.programs
        else advice(f"Install nvidia-container-toolkit, and run: {generate.show()}"),
    )


@rule(
    "wsl.linux-driver",
    RUN,
    after=("gpu.none",),
    may_say=(
        *phrases.NO_DEVICE,
        *phrases.NO_COMMUNICATION,
        "libnvidia-ml.so.1: file exists",
        *phrases.NO_LIBCUDA,
        35,
        *phrases.NVML_MISMATCH,
        phrases.FOUND_NO_DRIVER,
        *phrases.NO_MODULE,
        *phrases.UNKNOWN_ERROR,
        "wsl environment detected but no adapters were found",
    ),
    says=(
        "libcuda.so.1: file exists",
        "gpu access blocked by the operating system",
    ),
    hints=("wsl libcuda|nvidia",),
)
def linux_driver(facts: Facts) -> Finding | None:
    """A Linux driver is installed inside WSL.

    In WSL the driver is Windows', lent through /usr/lib/wsl/lib. A Linux driver package, which the `cuda` and
    `nvidia-cuda-toolkit` packages can drag in, brings a libcuda that looks for a kernel module and finds none.
    """
    if facts.system.platform != "wsl":
        return None
    winners = [copies[0] for name in ("libcuda.so.1", "libcuda.so") if (copies := facts.loader.libraries.get(name))]
    foreign = next((lib for lib in winners if lib.version and "/wsl/" not in lib.real and not is_compat(lib)), None)
    if not foreign:
        return None
    packages = tuple(facts.kernel.packages)
    removal = Packages(manager(facts.system), remove=packages, driver=True)
    uninstall = Run(("/usr/bin/nvidia-uninstall", "--silent"), root=True, driver=True)
    effect = "programs that load it by that name find no GPU" if facts.cuda.starts else "CUDA finds no GPU"
    return (warning if facts.cuda.starts else error)(
        f"The Linux driver's {foreign.path} shadows the one that Windows provides, so {effect}.",
        packages and f"installed: {', '.join(packages)}",
        cuinit(facts),
        fix=fix("Remove the Linux driver.", removal if packages else uninstall, RELOAD_LOADER)
        if packages or facts.kernel.runfile
        else advice(f"Move {foreign.real} and its links away, and run ldconfig."),
    )
