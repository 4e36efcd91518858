"""List the GPUs as CUDA programs see them, with their limits and the flag to build for each. Nothing is compiled."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from typing import Any

from cudadoctor.cli.options import add_request_options, request_of
from cudadoctor.compat.drivers import driver_level, driver_version
from cudadoctor.compat.gpus import gpus
from cudadoctor.doctor import examine
from cudadoctor.facts.driver import Gpu
from cudadoctor.reports.terminal import Page, printable
from cudadoctor.support.versions import dotted

EXAMPLES = """\
  cudadoctor devices
  cudadoctor devices --json | jq -r '.devices[0].arch_flag'"""
LIMITS = {  # the JSON key: the label, the unit, and the CUdevice_attribute numbers
    "multiprocessors": ("Multiprocessors", "", (16,)),
    "warp_size": ("Warp size", "", (10,)),
    "max_threads_per_block": ("Threads per block", "", (1,)),
    "max_threads_per_multiprocessor": ("Threads per multiprocessor", "", (39,)),
    "max_block_size": ("Largest block", "", (2, 3, 4)),
    "max_grid_size": ("Largest grid", "", (5, 6, 7)),
    "registers_per_block": ("Registers per block", "", (12,)),
    "registers_per_multiprocessor": ("Registers per multiprocessor", "", (82,)),
    "shared_memory_per_block": ("Shared memory per block", "KiB", (8,)),
    "shared_memory_per_block_optin": ("  when a kernel opts in", "KiB", (97,)),
    "shared_memory_per_multiprocessor": ("Shared memory per multiprocessor", "KiB", (81,)),
    "constant_memory": ("Constant memory", "KiB", (9,)),
    "l2_cache": ("L2 cache", "KiB", (38,)),
    "memory_bus_width": ("Memory bus", "bits", (37,)),
}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="for scripts; sizes are in bytes")
    add_request_options(parser)


def device_data(index: int | None, gpu: Gpu) -> dict[str, Any]:
    """What the driver did not say is null."""
    told = bool(gpu.capability) and not gpu.estimated
    data = {
        "index": index,
        "name": gpu.name,
        "bus": gpu.bus or None,
        "capability": f"{gpu.capability // 10}.{gpu.capability % 10}" if told else None,
        "arch_flag": f"-arch=sm_{gpu.capability}" if told else None,
        "memory": gpu.memory or None,
    }
    limits = {key: [gpu.attributes.get(str(n), 0) for n in numbers] for key, (_, _, numbers) in LIMITS.items()}
    return data | {key: (found if found[1:] else found[0]) if all(found) else None for key, found in limits.items()}


def rows(device: dict[str, Any]) -> Iterator[tuple[str, str | None]]:
    yield from (("Compute capability", device["capability"]), ("nvcc flag", device["arch_flag"]))
    yield "Memory", device["memory"] and f"{device['memory'] / 2**30:.1f} GiB ({device['memory'] >> 20} MiB)"
    for key, (label, unit, _) in LIMITS.items():
        if isinstance(value := device[key], list):
            yield label, " x ".join(map(str, value))
        elif value:
            yield label, f"{value >> 10 if unit == 'KiB' else value} {unit}".strip()
    yield "PCI bus", device["bus"]


def run(args: argparse.Namespace) -> int:
    report = examine(request_of(args)._replace(need=("run",)))
    facts, starts = report.facts, report.facts.cuda.starts
    devices = [device_data(index if starts else None, gpu) for index, gpu in enumerate(gpus(facts))]
    causes = [] if starts else [found for found in report.counted if found.severity == "error"]
    if args.json:
        driver = {"driver": driver_version(facts) or None, "cuda": dotted(driver_level(facts)) or None}
        problems = [{"rule": found.rule, "message": found.message} for found in causes]
        print(json.dumps({"schema": 1, "usable": starts, **driver, "devices": devices, "problems": problems}, indent=2))
        return int(not starts)
    page = Page()
    for device in devices:
        page.line((f"GPU {device['index']}: " if starts else "Not usable: ", "bold"), printable(device["name"]))
        for label, value in rows(device):
            if value:
                page.line(f"  {label:34}", printable(value))
        page.line()
    if starts:
        page.prose(f"Driver {driver_version(facts)}, for CUDA {dotted(driver_level(facts))}.".replace(" ,", ","))
    if starts and "CUDA_VISIBLE_DEVICES" in facts.system.env:
        page.prose(f"CUDA_VISIBLE_DEVICES={facts.system.env['CUDA_VISIBLE_DEVICES']} chooses and numbers these.")
    if devices:
        page.flush()
    if not starts:
        page = Page(stderr=True)
        page.prose(" ".join([*(found.message for found in causes[:1]), "See `cudadoctor check`."]), "cudadoctor: ")
        page.flush()
    return int(not starts)
