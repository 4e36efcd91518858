"""Whether there is a GPU, and whether this process is given it."""

from __future__ import annotations

import errno
import re

from cudadoctor.compat.gpus import gpus
from cudadoctor.facts import Facts
from cudadoctor.facts.system import JOB_VARIABLES
from cudadoctor.rule import RUN, Finding, error, rule, warning
from cudadoctor.steps import SetVariable, advice, fix

from . import phrases
from .shared import cuinit, set_at

NVML_GPU_IS_LOST = 15


def has_gpu(facts: Facts) -> bool:
    if facts.cuda.starts:
        return True
    if facts.system.platform == "wsl":  # Windows lends its driver's library only when it has an NVIDIA GPU
        copies = (*facts.loader.libraries.get("libcuda.so.1", ()), *facts.loader.strays)
        return bool(facts.cuda.listed) or any("/wsl/" in copy.real for copy in copies)
    return facts.system.platform == "jetson" or bool(gpus(facts) or facts.kernel.loaded)


@rule(
    "scheduler.no-gpu",
    RUN,
    may_say=(
        *phrases.NO_DEVICE,
        *phrases.NO_DRIVER,
        "no devices were found",
        phrases.FOUND_NO_DRIVER,
        35,
        *phrases.NO_COMMUNICATION,
        *phrases.NVML_UNKNOWN,
    ),
    says=("invalid generic resource (gres) specification",),
    hints=("srun|sbatch|slurm|salloc gres|gpu",),
)
def no_gpu_in_job(facts: Facts) -> Finding | None:
    """The cluster's scheduler gave this shell no GPU.

    Login nodes have no GPU, and a job sees only the GPUs that it asked for. Nothing on the machine is broken.
    """
    env = facts.system.env
    if facts.cuda.starts:
        return None
    ask = advice("Ask for a GPU: srun --gres=gpu:1 --pty bash, or #SBATCH --gres=gpu:1 in a batch script.")
    if "SLURM_JOB_ID" in env and not {"SLURM_JOB_GPUS", "SLURM_STEP_GPUS"} & env.keys():
        walled_off = any(node.error == errno.EPERM for node in facts.kernel.nodes)
        if walled_off or facts.cuda.code == 100 or not has_gpu(facts):
            message = "This Slurm job was given no GPU, so CUDA programs find none."
            evidence = "SLURM_JOB_ID is set, and neither SLURM_JOB_GPUS nor SLURM_STEP_GPUS is"
            return (error if has_gpu(facts) else warning)(message, evidence, fix=ask, stops=True)
    submit = next((name for name in ("sbatch", "srun", "qsub", "bsub") if name in facts.system.programs), "")
    if submit and not has_gpu(facts):
        return warning(
            "This node of a cluster has no GPU, so CUDA programs can run only in a job.",
            f"{facts.system.programs[submit]} is installed",
            fix=ask if submit in ("sbatch", "srun") else advice(f"Submit a job that asks for a GPU, with {submit}."),
            stops=True,
        )
    return None


@rule(
    "gpu.none",
    RUN,
    after=("scheduler.no-gpu",),
    says=(
        phrases.FOUND_NO_DRIVER,
        "you do not appear to have an nvidia gpu",
        "cannot find valid gpu for '-arch=native'",
        "no nvidia gpu found",
        "no nvidia graphics adapter found",
    ),
    may_say=(
        35,
        *phrases.NO_DEVICE,
        *phrases.NO_DRIVER,
        *phrases.NO_COMMUNICATION,
        *phrases.CPU_TORCH,
        *phrases.NO_SUCH_DEVICE,
        "no devices were found",
        34,
    ),
    hints=(phrases.NO_GPU_HINT,),
)
def none(facts: Facts) -> Finding | None:
    """There is no NVIDIA GPU.

    CUDA programs can be built without a GPU, but they cannot run. No driver changes that, so install none.
    """
    if has_gpu(facts):
        return None
    seen, step = (
        "no NVIDIA display or 3D controller is on the PCI bus",
        "Run CUDA programs on a machine with an NVIDIA GPU.",
    )
    if any(name.startswith("COLAB_") for name in facts.system.env):
        step = "In Colab, choose Runtime > Change runtime type, and pick a GPU."
    elif facts.system.platform == "macos" and facts.system.machine == "arm64":
        seen = "this Mac has Apple silicon, where CUDA can be neither built nor run"
        step = 'Use its own GPU through Metal (device "mps" in PyTorch), or run CUDA on another machine.'
    elif facts.system.platform == "wsl":
        seen = "Windows has put no libcuda.so.1 in /usr/lib/wsl/lib"
        step = "If this computer has an NVIDIA GPU, install its driver in Windows and use WSL 2; install none in Linux."
        step += " Start containers with --gpus all." * bool(facts.system.container)
    return warning("No NVIDIA GPU was found, so CUDA programs cannot run here.", seen, fix=advice(step), stops=True)


@rule(
    "gpu.passthrough",
    RUN,
    after=("gpu.none",),
    says=("already bound to vfio", "already bound to pci-stub", "vfio-pci*nvidia", "kernel driver in use: vfio-pci"),
    may_say=(
        *phrases.NO_COMMUNICATION,
        *phrases.NO_SUCH_DEVICE,
        "probe routine was not called for",
        "obtained ownership of the nvidia device",
        *phrases.NO_DEVICES_FOUND,
        *phrases.NO_DEVICE,
    ),
)
def passthrough(facts: Facts) -> Finding | None:
    """The GPU is reserved for a virtual machine.

    A GPU that vfio-pci holds belongs to a guest, and NVIDIA's driver cannot have it. That is somebody's decision,
    so cudadoctor does not reverse it.
    """
    cards = facts.hardware.cards
    if facts.cuda.starts or not cards or any(card.driver not in ("vfio-pci", "pci-stub") for card in cards):
        return None
    return error(
        "Every NVIDIA GPU is reserved for a virtual machine, so CUDA cannot run on this host.",
        *(f"{card.bus} is bound to {card.driver}" for card in cards),
        fix=advice(
            "Use CUDA inside the virtual machine, or take the GPU's id out of the vfio-pci settings in "
            "/etc/modprobe.d and on the kernel's command line, and reboot."
        ),
    )


@rule(
    "gpu.lost",
    RUN,
    after=("gpu.passthrough",),
    says=(
        "fallen off the bus",
        "gpu is lost",
        "gpuislost",
        "gpu_is_lost",
        "determine the device handle for gpu*unknown error",
        "xid (pci:*): 79,",
        "gpu lost from the bus",
        "xid 79, gpu",
        "unable to change power state from d3*device inaccessible",
    ),
    may_say=(
        *phrases.NO_DEVICES_FOUND,
        *phrases.NVML_UNKNOWN,
        "determine the device handle for gpu",
        *phrases.UNKNOWN_ERROR,
        "gpu requires reset",
        *phrases.NO_DEVICE,
    ),
    hints=("nvrm|nvidia bus|lost|xid~79|d3cold",),
)
def lost(facts: Facts) -> Finding | None:
    """A GPU has fallen off the PCI bus.

    The card stopped answering (Xid 79). The cause is power, heat, seating or firmware, and no software repairs it.
    """
    if not facts.kernel.lost and facts.cuda.nvml_code != NVML_GPU_IS_LOST:
        return None
    return error(
        f"The GPU {' and '.join(f'at {bus} ' for bus in facts.kernel.lost)}no longer answers, so nothing runs on it.",
        *(line for line in facts.kernel.log if "bus" in line),
        cuinit(facts),
        fix=advice("Power the machine off fully, then check the card's power cables, seating, riser and cooling."),
        stops=not facts.cuda.starts,
    )


def selection_fault(value: str, count: int) -> str:
    """Why a value of CUDA_VISIBLE_DEVICES leaves no GPU. CUDA stops reading at the first entry that is no GPU."""
    chosen: list[int] = []
    for entry in value.split(","):
        index = re.match(r"\s*\+?([0-9]{1,9})", entry)
        if not index or int(index[1]) >= count:
            break
        if int(index[1]) in chosen:
            return f"it names GPU {index[1]} twice"
        chosen.append(int(index[1]))
    if chosen or value.startswith(("GPU-", "MIG-")):
        return ""
    return f"it must start with a GPU's number (0 to {count - 1}) or UUID" if value else "it is empty"


@rule(
    "env.visible-devices",
    RUN,
    after=("gpu.lost", "container.no-gpu"),
    says=(
        101,
        *phrases.NO_DEVICE,
        "cuda_visible_devices is set to",
        "device >= 0 && device < num_gpus",
        "invalid cuda '--device",
        "invalid device id",
        "cuda_visible_devices*is invalid",
        "attempting to deserialize object on cuda device*but torch.cuda.device_count",
    ),
    hints=(phrases.NO_GPU_HINT,),
)
def visible_devices(facts: Facts) -> Finding | None:
    """CUDA_VISIBLE_DEVICES hides every GPU.

    The variable takes GPU numbers or UUIDs. An empty value, -1, `all`, literal quotes or a number past the last
    GPU leaves CUDA with none, while nvidia-smi still lists them all. A script or framework can also set it for
    its own process, where cudadoctor cannot see it.
    """
    value, cuda = facts.system.env.get("CUDA_VISIBLE_DEVICES"), facts.cuda
    if value is None or cuda.starts:
        return None
    fault = selection_fault(value, len(gpus(facts)) or 1)
    if not fault and value.startswith(("GPU-", "MIG-")) and cuda.code in (100, 101) and cuda.listed:
        fault = "no GPU here has that UUID"
    if not fault:
        return None
    in_job = facts.system.env.keys() & JOB_VARIABLES
    return error(
        f"CUDA_VISIBLE_DEVICES={value!r} hides every GPU from CUDA programs: {fault}.",
        set_at(facts, "CUDA_VISIBLE_DEVICES"),
        cuinit(facts),
        fix=advice("Remove the assignment from the job's script, and leave the variable as the scheduler sets it.")
        if in_job
        else fix("Unset the variable, which shows every GPU.", SetVariable("CUDA_VISIBLE_DEVICES", value, "unset")),
    )
