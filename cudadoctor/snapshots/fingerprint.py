"""What about a machine matters to CUDA. Two machines with the same traits are alike, whatever else differs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from cudadoctor.engine.summary import TOPICS, machine_line
from cudadoctor.engine.verdict import Report
from cudadoctor.facts import Facts
from cudadoctor.support.versions import dotted

STEERING = (  # the variables that change what is built or loaded, unlike those that number a job
    *("CUDA_HOME", "CUDA_PATH", "CUDACXX", "CUDAHOSTCXX", "CUDAARCHS", "TORCH_CUDA_ARCH_LIST"),
    *("NVCC_CCBIN", "NVIDIA_DRIVER_CAPABILITIES"),
)
CUDA_FOLDER = re.compile(r"cuda|nvidia|cudnn|nccl|nvhpc|hpc_sdk", re.IGNORECASE)


def fingerprint(report: Report) -> dict[str, str]:
    """A trait that the machine lacks is left out."""
    facts = report.facts
    found = {"System": machine_line(facts)}
    for topic in TOPICS:
        is_unknown = facts.unknown.keys() & topic.probes
        if text := topic.describe(facts) or ("unknown" if is_unknown else ""):
            found[topic.name] = text
    return found | {name: value for name, value in finer(facts) if value}


def finer(facts: Facts) -> Iterator[tuple[str, str]]:
    cuda, chain, env = facts.cuda, facts.toolchain, facts.system.env
    yield "Linux kernel", facts.system.kernel
    yield "glibc", dotted(facts.system.glibc)
    yield "cuInit", "no answer" if cuda.unresponsive else {None: "", 0: "succeeds"}.get(cuda.code, f"error {cuda.code}")
    yield "MIG", "on" * cuda.mig
    yield "nvcc", dotted(chain.active.version) if chain.active else ""
    yield "nvcc flags", " ".join(chain.flags)
    for name, copies in facts.loader.libraries.items():
        if copies and not name.endswith(".so") and not name.startswith("libnvidia-"):  # those follow the others
            yield name, copies[0].real
    yield from ((name, env.get(name, "")) for name in STEERING)
    folders = env.get("LD_LIBRARY_PATH", "").split(":")
    yield "LD_LIBRARY_PATH", ":".join(dict.fromkeys(map(os.path.normpath, filter(CUDA_FOLDER.search, folders))))
    if "CUDA_VISIBLE_DEVICES" in env and not cuda.starts:  # otherwise the GPUs that it leaves are the trait
        yield "CUDA_VISIBLE_DEVICES", repr(env["CUDA_VISIBLE_DEVICES"])
