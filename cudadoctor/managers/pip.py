"""pip, in the interpreter that `program` names."""

from __future__ import annotations

import re
from collections.abc import Mapping

from cudadoctor.managers.base import Command, Manager, Shell, Transaction, versions_in
from cudadoctor.support.tables import table

# Of two copies, the one that Python imports is printed last.
LIST_WHEELS = (
    "import importlib.metadata as m\nfor d in [*m.distributions()][::-1]: print(d.metadata['Name'], d.version)"
)


class Pip(Manager):
    root = False
    shares_files = True  # as the wheels of two CUDA releases do

    def install_command(self) -> Command:
        return [self.transaction.program, "-m", "pip", "install", *self.target()]

    def remove_command(self) -> Command:
        return [self.transaction.program, "-m", "pip", "uninstall"]

    def target(self) -> list[str]:
        return ["--target", self.transaction.prefix] if self.transaction.prefix else []

    def unattended(self, command: Command) -> Command:
        return [*command, "-y"] if command == self.removal() else command

    def installed(self, shell: Shell) -> dict[str, str]:
        return versions_in(shell.run([self.transaction.program, "-E", "-c", LIST_WHEELS]))

    def reinstalls(self, old: Mapping[str, str]) -> list[Transaction]:
        """Without force, pip would take 2.5.1+cu124 to be the 2.5.1 that it is asked for."""
        by_index: dict[tuple[str, ...], list[str]] = {}
        for name, version in old.items():
            by_index.setdefault(index_of(name, version), []).append(f"{name}=={version}")
        return [
            Transaction(tuple(pins), options=("--no-deps", "--force-reinstall", *index))
            for index, pins in by_index.items()
        ]


def index_of(name: str, version: str) -> tuple[str, ...]:
    """Only PyTorch's own index has the builds whose versions end in a variant: 2.5.1+cpu."""
    variant = re.search(r"\+(cpu|cu\d+|rocm[\d.]+|xpu)$", version)
    return ("--index-url", table("torch")["index"] + variant[1]) if variant and name.startswith("torch") else ()


MANAGER = Pip
