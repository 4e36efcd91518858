"""nvcc.profile, the file beside nvcc that tells it where the rest of its toolkit is."""

from __future__ import annotations

import os
import re

from cudadoctor.host.machine import Host


def read_profile(host: Host, here: str) -> dict[str, str]:
    """Its variables, with those that nvcc sets before reading it. Empty when there is no such file."""
    text = host.read(f"{here}/nvcc.profile")
    if not text:
        return {}
    target = target_folder(host, here)
    known = {
        "_HERE_": here,
        "_TARGET_DIR_": target,
        "_TARGET_SIZE_": "" if target else "64",
        "_NVVM_BRANCH_": "nvvm",
        "_SPACE_": " ",
    }
    return evaluate_profile(text, known)


def target_folder(host: Host, here: str) -> str:
    machine = host.triple.partition("-")[0]
    names = ("sbsa", machine) if machine == "aarch64" else (machine,)
    folders = (f"targets/{name}-linux" for name in names)
    return next((folder for folder in folders if host.exists(f"{here}/../{folder}")), "")


def evaluate_profile(text: str, known: dict[str, str]) -> dict[str, str]:
    values = dict(known)
    for name, operator, written in re.findall(r"^(\w+)[ \t]*(\+=|=\+|\?=|=)(.*)", text, re.M):
        value = re.sub(r"\$\((\w+)\)", lambda found: values.get(found[1], ""), written.strip())[:65536]
        old = values.get(name, "")
        values[name] = {"=": value, "+=": value + old, "=+": old + value, "?=": old or value}[operator]
    return values


def profile_folders(profile: dict[str, str], variable: str, option: str) -> list[str]:
    """The folders that one of its variables gives with an option such as -I."""
    given = re.findall(rf'"{option}([^"]+)"|(?<!\S){option}(\S+)', profile.get(variable, ""))
    return [os.path.normpath(quoted or bare) for quoted, bare in given]
