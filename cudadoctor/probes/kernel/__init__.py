"""The driver's kernel module, its packages and its device files."""

from __future__ import annotations

import errno
import os
import re
import stat
from collections.abc import Callable, Iterator

from cudadoctor.facts.driver import Cuda, Hardware, Kernel, Module, Node
from cudadoctor.host.machine import Host
from cudadoctor.probes.hardware import PCI
from cudadoctor.probes.kernel.packages import driver_packages
from cudadoctor.probes.system import container, jetson

JETSON_NODES = ("/dev/nvmap", "/dev/nvhost-ctrl-gpu", "/dev/nvhost-gpu", "/dev/nvgpu/igpu0/ctrl")


def probe(host: Host, hardware: Hardware, answer: Callable[[], Cuda]) -> Kernel:
    if jetson(host):  # its driver is part of the kernel, and has device files of its own
        paths = () if answer().starts else JETSON_NODES
        return Kernel(nodes=tuple(filter(None, (node(host, path, hung=True) for path in paths))))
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
    kernel = kernel._replace(lost=tuple(card.bus for card in hardware.cards if is_lost(host, card.bus, log)), log=log)
    if cuda.starts:
        return kernel
    from cudadoctor.probes.kernel.module_files import with_files

    return with_devices(host, with_files(host, kernel), hung=bool(cuda.unresponsive))


def loaded(host: Host) -> Module | None:
    """Hardened systems and sandboxes hide /proc/driver, and /sys tells the same."""
    banner = host.peek("/proc/driver/nvidia/version").partition("\n")[0]
    number = re.search(r"\b\d{3}\.[\d.]+", banner or host.read("/sys/module/nvidia/version"))
    is_open = "Open Kernel Module" in banner if banner else "P" not in host.peek("/sys/module/nvidia/taint")
    return Module(number[0], is_open) if number else None


def is_lost(host: Host, bus: str, log: tuple[str, ...]) -> bool:
    """A card that has left the bus reads as all ones. So does a laptop's that is only powered down.

    A virtual function's ids always read so, and its other registers do not.
    """
    asleep = host.peek(f"{PCI}/{bus}/power/runtime_status").strip() == "suspended"
    if asleep or f"{bus} OFF" in host.peek("/proc/acpi/bbswitch"):
        return False
    logged = re.search(rf"{re.escape(bus[:-2])}.{{0,200}}fallen off the bus", " ".join(log))
    return bool(logged) or set(host.peek(f"{PCI}/{bus}/config", 16)) == {"\ufffd"}


def with_devices(host: Host, kernel: Kernel, hung: bool) -> Kernel:
    helper = host.stat("/usr/bin/nvidia-modprobe")
    modules = re.findall(r"^(nvidia\w*|nouveau|nova\w*) \d+ (\S+)", host.peek("/proc/modules"), re.M)
    paths = [path for path in host.glob("/dev", "nvidia*") if re.fullmatch(r"/dev/nvidia(\d+|ctl|-uvm)", path)]
    return kernel._replace(
        users={name: int(count) if count.isdigit() else 0 for name, count in modules},
        nodes=tuple(filter(None, (node(host, path, hung) for path in paths))),
        majors={
            name: int(major) for major, name in re.findall(r"^ *(\d+) (nvidia\S*)", host.peek("/proc/devices"), re.M)
        },
        creates_nodes=not container(host) and (os.geteuid() == 0 or bool(helper and helper.st_mode & stat.S_ISUID)),
        suspended=host.peek("/sys/power/suspend_stats/success").strip() not in ("", "0"),
        models={} if hung or kernel.lost else dict(models(host)),  # these files wait for the driver's lock
    )


def models(host: Host) -> Iterator[tuple[str, str]]:
    for path in host.glob("/proc/driver/nvidia/gpus", "*/information"):
        if found := re.match(r"Model:\s+(?!Unknown)(\S.*)", host.peek(path)):
            yield os.path.basename(os.path.dirname(path)), found[1]


def node(host: Host, path: str, hung: bool) -> Node | None:
    import grp

    status = host.stat(path)
    if not status:
        return None
    try:
        group = grp.getgrgid(status.st_gid)
        name, joined = group.gr_name, host.env.get("USER") in group.gr_mem
    except KeyError:
        name, joined = str(status.st_gid), False
    error = errno.EACCES if not host.may(path, os.R_OK | os.W_OK) else 0
    if not hung and status.st_mode & 0o006 == 0o006:  # the mode allows it, and a cgroup may still refuse
        error = host.open_error(path)
    major = os.major(status.st_rdev) if stat.S_ISCHR(status.st_mode) else 0
    return Node(path, major, stat.S_IMODE(status.st_mode), name, status.st_gid, error, joined)
