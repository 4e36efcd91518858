"""How each package manager is asked what is installed and what a transaction would do, and run without questions."""

from __future__ import annotations

import glob
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from html import unescape
from shlex import join
from typing import NamedTuple

from cudadoctor.errors import StepFailed
from cudadoctor.host.privilege import attempt, program, run
from cudadoctor.steps import Packages

# Of two copies, the one that Python imports is printed last.
LIST_WHEELS = (
    "import importlib.metadata as m\nfor d in [*m.distributions()][::-1]: print(d.metadata['Name'], d.version)"
)
DPKG = ["dpkg-query", "-W", "-f", r"${db:Status-Status} ${Package} ${Version}\n"]
RPM = ["rpm", "-qa", "--qf", r"%{NAME} %{VERSION}-%{RELEASE}\n"]
LISTINGS = {"apt": DPKG, "dpkg": DPKG, "ubuntu-drivers": DPKG, "dnf": RPM, "zypper": RPM, "pacman": ["pacman", "-Q"]}
SIMULATED = ("apt", "dpkg", "dnf", "zypper", "pacman")  # what the others did is told by comparing
LOCK_PATIENCE = 10  # seconds
YES = {
    "apt": ["-y", "-oDpkg::Options::=--force-confold", f"-oDPkg::Lock::Timeout={LOCK_PATIENCE}"],
    "dnf": ["-y"],
    "conda": ["-y"],
    "pacman": ["--noconfirm"],
    "winget": ["--disable-interactivity", "--accept-source-agreements"],
}
ZYPPER_NOTICES = (102, 103, 106)  # a reboot or a restart is due, or some other repository was skipped
LOCKED = r"Could not get lock|lock was locked|is locked by|management is locked|unable to lock database"


class Effect(NamedTuple):
    installs: set[str]
    removes: set[str]


def unattended(step: Packages) -> list[list[str]]:
    """The step's commands, with the answer to their questions."""
    if step.manager == "zypper":
        return [[command[0], "--non-interactive", *command[1:]] for command in step.commands()]
    return [
        command + YES.get(step.manager, ["-y"] * (step.manager == "pip" and "uninstall" in command))
        for command in step.commands()
    ]


def execute(command: list[str], root: bool) -> str:
    code, text = attempt(command, root)
    if not code or (command[0] == "zypper" and code in ZYPPER_NOTICES):
        return text
    if held := re.findall(rf"^.*(?:{LOCKED}).*", text, re.M):
        raise StepFailed(
            f"Another program holds the package manager's lock:\n{held[-1].strip()}\n"
            "Let it finish, and run this again. Do not delete the lock."
        )
    lines = [*map(unescape, re.findall(r'<message type="error">([^<]*)', text))] or text.strip().splitlines()
    raise StepFailed("\n".join([f"`{join(command)}` ended with status {code}:", *lines[-8:]]))


def installed(step: Packages) -> dict[str, str]:
    """Versions by name. A folder of its own needs no list: undo removes the folder."""
    if step.manager == "apt-key":
        keys = run(["apt-key", "adv", "--with-colons", "--fingerprint"], root=True)
        return dict.fromkeys(re.findall(r"^pub:.*\nfpr:+(\w+):", keys, re.M), "")
    if step.manager == "rpm-key":
        return dict.fromkeys(run(["rpm", "-qa", "gpg-pubkey"], root=True).split(), "")
    if step.manager == "conda":
        return dict(conda_records(step.environment)) if step.environment else {}
    listing = [step.program, "-E", "-c", LIST_WHEELS] if step.manager in ("pip", "uv") else LISTINGS.get(step.manager)
    text = run([program(listing[0], step.root), *listing[1:]]) if listing and not step.prefix else ""
    rows = [line.split() for line in text.splitlines()]
    found = {row[-2]: row[-1] for row in rows if len(row) > 1 and row[0] not in ("config-files", "not-installed")}
    return {name: found[name] for name in found if step.manager != "ubuntu-drivers" or "nvidia" in name}


def conda_records(environment: str) -> Iterator[tuple[str, str]]:
    """Names, and the specifications that bring back the very same builds from the same channels."""
    for path in glob.glob(os.path.join(glob.escape(environment), "conda-meta", "*.json")):
        with suppress(ValueError, KeyError), open(path, "rb") as file:
            record = json.load(file)
            channel = record["url"].rsplit("/", 2)[0]
            yield record["name"], f"{channel}::{record['name']}=={record['version']}={record['build']}"


def simulate(step: Packages) -> Effect:
    effect = Effect(set(), set())
    if step.manager == "ubuntu-drivers":  # it has no dry run, so apt is asked about the package that it will choose
        step = step._replace(install=tuple(name.replace(":", "-driver-") for name in step.install), options=())
    step = step._replace(manager="apt") if step.manager in ("dpkg", "ubuntu-drivers") else step
    for command in step.commands() if step.manager in SIMULATED else ():
        if step.manager == "apt":
            text = run([*command, "--simulate"], root=True)
            installs, removes = (re.findall(rf"^{verb} ([^\s:]+)", text, re.M) for verb in ("Inst", "Remv"))
        elif step.manager == "pacman":
            names = run([*command, "--print", "--print-format", "%n"]).split()
            installs, removes = ([], names) if command[1] == "-R" else (names, [])
        elif step.manager == "zypper":
            text = execute(["zypper", "--xmlout", "--non-interactive", command[1], "--dry-run", *command[2:]], True)
            installs, removes = (zypper_names(text, verbs) for verbs in ("install|upgrade|downgrade", "remove"))
        else:
            installs, removes = dnf_names(*attempt([*command, "--assumeno"], root=True))
        effect.installs.update(installs)
        effect.removes.update(removes)
    return effect


def apt_bytes(step: Packages) -> int:
    """What the transaction adds to the disk. apt itself checks only that there is room to download."""
    text = attempt([*step.commands()[0], "--print-uris", "-y"], root=True)[1]
    found = re.search(r"After this operation, ([\d.,]+) ([kMG]?)B of additional", text)
    return int(float(found[1].replace(",", "")) * 1000 ** ("", "k", "M", "G").index(found[2])) if found else 0


def zypper_names(text: str, verbs: str) -> list[str]:
    sections = "".join(re.findall(rf"<to-(?:{verbs})>(.*?)</to-", text, re.S))
    return re.findall(r'<solvable[^>]* name="([^"]+)"', sections)


def dnf_names(code: int, text: str) -> tuple[list[str], list[str]]:
    """dnf shows its transaction as a table, and exits with status 1 when told no."""
    if code and "Transaction Summary" not in text:
        raise StepFailed("\n".join(["dnf cannot do it:", *text.strip().splitlines()[-8:]]))
    sections = re.findall(r"^(Install|Upgrad|Downgrad|Remov)ing(?! module).*:\n((?: .*\n)+)", text, re.M)
    rows = [(verb == "Remov", name) for verb, table in sections for name in re.findall(r"^ (\S+)", table, re.M)]
    installs = [name for gone, name in rows if not gone]
    obsoleted = re.findall(r"^ +replacing +(\S+?)(?:\.(?:x86_64|aarch64|i686|noarch))?\s", text, re.M)
    return installs, [name for gone, name in rows if gone] + [name for name in obsoleted if name not in installs]
