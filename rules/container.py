"""Containers and WSL, where the driver belongs to the host."""

from __future__ import annotations

import errno

from cudadoctor.facts import Facts
from cudadoctor.rule import RUN, Finding, error, rule, warning
from cudadoctor.steps import Fix, Run, advice, fix

GIVE_GPUS = {
    "docker": "Start the container with: docker run --gpus all ...",
    "enroot": "Start the container with NVIDIA_VISIBLE_DEVICES=all.",
    "podman": "Start the container with --device nvidia.com/gpu=all.",
    "apptainer": "Start the container with --nv.",
    "kubernetes": "Give the pod a GPU: resources.limits with nvidia.com/gpu: 1.",
}


def without_device_files(facts: Facts, give_gpus: str) -> Finding:
    module = facts.kernel.loaded
    return error(
        "The host has an NVIDIA GPU, but this container was started without it, so CUDA cannot run here.",
        "there is no /dev/nvidia0 or other GPU device file",
        f"the host's driver is {module.version}" if module else "the host has no driver loaded",
        fix=advice(give_gpus if module else f"Have the driver running on the host first. {give_gpus}"),
    )


def without_libraries(facts: Facts, give_gpus: str) -> Finding:
    message = "This container has the GPU's device files but not the driver's libcuda.so.1, so CUDA cannot start."
    if facts.system.container in ("apptainer", "podman"):  # these bring every library or none
        return error(message, fix=advice(give_gpus))
    return error(
        message,
        f"NVIDIA_DRIVER_CAPABILITIES={facts.system.env.get('NVIDIA_DRIVER_CAPABILITIES', '')}",
        fix=advice(f"{give_gpus} Give it NVIDIA_DRIVER_CAPABILITIES=compute,utility too."),
    )


@rule("container.no-gpu", RUN, after=("gpu.passthrough",))
def no_gpu(facts: Facts) -> Finding | None:
    """The container was started without the host's GPUs.

    A container gets the device files and the driver's libraries from its engine, and only when asked. The host
    needs NVIDIA's container toolkit for that. A driver installed in the image never helps.
    """
    system = facts.system
    if not system.container or facts.cuda.starts:
        return None
    if system.platform == "jetson" and not facts.kernel.nodes:
        message = "This container was started without the Jetson's GPU, so CUDA cannot run here."
        return error(message, "there is no /dev/nvmap", fix=advice("Start the container with --runtime nvidia."))
    if facts.cuda.unresponsive or system.platform != "linux":
        return None
    give = GIVE_GPUS.get(system.container, "Start the container with its engine's option for GPUs, such as --gpus all.")
    if not any(node.is_gpu for node in facts.kernel.nodes) and not facts.cuda.listed:
        return without_device_files(facts, give)
    if not facts.cuda.library and not facts.loader.strays:
        return without_libraries(facts, give)
    return None


@rule("container.gpu-revoked", RUN, after=("container.no-gpu",))
def gpu_revoked(facts: Facts) -> Finding | None:
    """A running container has lost its right to the GPUs.

    With systemd cgroups, a `systemctl daemon-reload` on the host can take back the devices that NVIDIA's hook
    granted. The files are still there, and opening them is refused.
    """
    refused = [node.path for node in facts.kernel.nodes if node.error == errno.EPERM]
    granted = [node for node in facts.kernel.nodes if node.is_gpu and not node.error]
    if not facts.system.container or not refused or (granted and "/dev/nvidiactl" not in refused):
        return None
    return error(
        "This container may no longer open the GPU's device files, so new CUDA programs cannot start.",
        f"opening {', '.join(refused)} gives EPERM",
        fix=advice("Restart the container. Passing the GPUs by CDI (--device nvidia.com/gpu=all) prevents a repeat."),
    )


def generate_cdi(facts: Facts, path: str) -> Fix:
    generate = Run(("nvidia-ctk", "cdi", "generate", f"--output={path}"), root=True)
    if "nvidia-ctk" in facts.system.programs:
        return fix("Generate it again.", generate)
    return advice(f"Install nvidia-container-toolkit, and run: {generate.show()}")


@rule("container.stale-cdi")
def stale_cdi(facts: Facts) -> Finding | None:
    """The GPUs' description for container engines is out of date.

    A CDI specification names the driver's files by version, so every driver upgrade outdates it.
    """
    spec = next((spec for spec in facts.sources.cdi if spec.missing), None)
    if not spec:
        return None
    first, *more = spec.missing
    return warning(
        f"{spec.path} names driver files that no longer exist, so containers that ask for a GPU by CDI cannot start.",
        f"{first} is gone, and {len(more)} more" if more else f"{first} is gone",
        fix=lambda: generate_cdi(facts, spec.path),
    )
