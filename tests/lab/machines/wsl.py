"""A Linux driver inside WSL."""

from builder import LIB
from cases import case


@case("wsl.linux-driver")
def wsl_with_linux_driver(m):
    "A Linux driver package inside WSL shadows the libraries that Windows provides."
    m.wsl("ubuntu 22.04", "RTX 4090", "560.94")
    m.toolkit("12.6")
    m.install_driver("535.183.01")
    m.write("/etc/ld.so.conf.d/00-system.conf", f"{LIB}\n")


@case("wsl.linux-driver")
def wsl_own_kernel(m):
    "A kernel built at home does not say Microsoft."
    m.wsl("ubuntu 22.04", "RTX 4090", "560.94")
    m.write("/proc/sys/kernel/osrelease", "6.6.36-custom\n")
    m.toolkit("12.6")
    m.install_driver("535.183.01")
    m.write("/etc/ld.so.conf.d/00-system.conf", f"{LIB}\n")
