"""rpm's keyring."""

from __future__ import annotations

from cudadoctor.managers.base import Command, Manager, Shell


class RpmKey(Manager):
    def install_command(self) -> Command:
        return ["rpm", "--import"]

    def remove_command(self) -> Command:
        return ["rpm", "-e"]

    def installed(self, shell: Shell) -> dict[str, str]:
        return dict.fromkeys(shell.run(["rpm", "-qa", "gpg-pubkey"], root=True).split(), "")


MANAGER = RpmKey
