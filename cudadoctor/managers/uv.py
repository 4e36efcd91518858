"""uv's pip, for the interpreter that `program` names."""

from __future__ import annotations

from cudadoctor.managers.base import Command
from cudadoctor.managers.pip import Pip


class Uv(Pip):
    def install_command(self) -> Command:
        return ["uv", "pip", "install", "--python", self.transaction.program, *self.target()]

    def remove_command(self) -> Command:
        return ["uv", "pip", "uninstall", "--python", self.transaction.program]

    def unattended(self, command: Command) -> Command:
        return command


MANAGER = Uv
