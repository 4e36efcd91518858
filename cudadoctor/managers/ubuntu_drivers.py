"""Ubuntu's tool that picks a driver's packages for the running kernel."""

from __future__ import annotations

from cudadoctor.managers.apt import Apt
from cudadoctor.managers.base import Command, Effect, Manager, Shell


class UbuntuDrivers(Manager):
    refresh = Apt.refresh
    locked = Apt.locked
    undone_by = "apt"
    installs_driver = True

    def install_command(self) -> Command:
        return ["ubuntu-drivers", "install"]

    def remove_command(self) -> Command:
        return Apt(self.transaction).remove_command()

    def installed(self, shell: Shell) -> dict[str, str]:
        packages = Apt(self.transaction).installed(shell)
        return {name: version for name, version in packages.items() if "nvidia" in name}

    def simulate(self, shell: Shell) -> Effect:
        """It has no dry run, so apt is asked about the package that it will choose."""
        packages = tuple(name.replace(":", "-driver-") for name in self.transaction.install)
        return Apt(self.transaction._replace(install=packages, options=())).simulate(shell)


MANAGER = UbuntuDrivers
