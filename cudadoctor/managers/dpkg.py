"""dpkg, for a deb that is a file."""

from __future__ import annotations

from cudadoctor.managers.apt import Apt
from cudadoctor.managers.base import Command, Effect, Manager, Shell


class Dpkg(Manager):
    locked = Apt.locked
    simulation_is_exact = True
    undone_by = "apt"

    def install_command(self) -> Command:
        return ["dpkg", "-i"]

    def remove_command(self) -> Command:
        return ["dpkg", "-r"]

    def installed(self, shell: Shell) -> dict[str, str]:
        return Apt(self.transaction).installed(shell)

    def simulate(self, shell: Shell) -> Effect:
        return Apt(self.transaction).simulate(shell)


MANAGER = Dpkg
