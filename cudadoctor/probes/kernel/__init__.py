"""The driver's kernel module, its packages and its device files."""

from __future__ import annotations

import re
from collections.abc import Callable

from cudadoctor.facts.driver import Cuda, Hardware, Kernel, Module
from cudadoctor.host.machine import Host
from cudadoctor.probes.hardware import PCI
from cudadoctor.probes.kernel.packages import driver_packages
from cudadoctor.probes.system import jetson


def probe(host: Host, hardware: Hardware, answer: Callable[[], Cuda]) -> Kernel:
    if jetson(host):  # its driver is part of the kernel, and has device files of its own
        if answer().starts:
            return Kernel()
        from cudadoctor.probes.kernel.devices import jetson_devices

        return jetson_devices(host)
    if not (hardware.cards or host.exists("/dev/dxg") or host.exists("/dev/nvidiactl") or loaded(host)):
        return Kernel()
    packages = driver_packages(host)
    cuda = answer()  # starting CUDA can load the module and make its nodes, so they are looked at afterwards
    kernel = Kernel(
        loaded=loaded(host),
        admin_only_profiling="RmProfilingAdminOnly: 1" in host.peek("/proc/driver/nvidia/params"),
        packages=packages,
        runfile=host.exists("/usr/bin/nvidia-uninstall"),
    )
    if cuda.starts and len(cuda.gpus) >= len(hardware.cards):
        return kernel
    log = tuple(re.findall(r"(?:NVRM:|nvidia: |Loading of |Lockdown: ).*", host.ask("dmesg"))[-12:])
    lost = tuple(card.bus for card in hardware.cards if is_lost(host, card.bus, log))
    kernel = kernel._replace(lost=lost, log=log)
    if cuda.starts:
        return kernel
    from cudadoctor.probes.kernel.devices import with_devices
    from cudadoctor.probes.kernel.module_files import with_files

    return with_devices(host, with_files(host, kernel), hung=bool(cuda.unresponsive))


def loaded(host: Host) -> Module | None:
    """Hardened systems and sandboxes hide /proc/driver, and /sys tells the same."""
    banner = host.peek("/proc/driver/nvidia/version").partition("\n")[0]
    number = re.search(r"\b\d{3}\.[\d.]+", banner or host.read("/sys/module/nvidia/version"))
    if not number:
        return None
    if banner:
        return Module(number[0], "Open Kernel Module" in banner)
    is_proprietary = "P" in host.peek("/sys/module/nvidia/taint")
    return Module(number[0], not is_proprietary)


def is_lost(host: Host, bus: str, log: tuple[str, ...]) -> bool:
    """A card that has left the bus reads as all ones. So does a laptop's that is only powered down.

    A virtual function's ids always read so, and its other registers do not.
    """
    asleep = host.peek(f"{PCI}/{bus}/power/runtime_status").strip() == "suspended"
    if asleep or f"{bus} OFF" in host.peek("/proc/acpi/bbswitch"):
        return False
    logged = re.search(rf"{re.escape(bus[:-2])}.{{0,200}}fallen off the bus", " ".join(log))
    return bool(logged) or set(host.peek(f"{PCI}/{bus}/config", 16)) == {"\ufffd"}
