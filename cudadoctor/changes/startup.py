"""The one marked line in each shell's start-up files, and where it has to stand to be run."""

from __future__ import annotations

import os
import re
import shlex

from cudadoctor.changes.shells import environment_file, fish_quote
from cudadoctor.facts.system import System
from cudadoctor.host import files
from cudadoctor.host.privilege import attempt
from cudadoctor.steps import Tell
from cudadoctor.support.places import config_folder

MARK = "# added by cudadoctor"
LEAVES = r"(return|exit)( +\d+)? *;? *(#.*)?$|exec +(?![\d{]\w*}?[<>]|[<>&])"  # exec with only redirections goes on


def hooks(system: System) -> dict[str, str]:
    """The line for each start-up file of each installed shell, login and interactive."""
    home = system.home
    logins = [os.path.join(home, name) for name in (".bash_profile", ".bash_login")]
    paths = [next(filter(files.exists, logins), os.path.join(home, ".profile"))]
    if "bash" in system.programs:
        paths.append(os.path.join(home, ".bashrc"))
    if "zsh" in system.programs:
        paths += [os.path.join(system.env.get("ZDOTDIR") or home, name) for name in (".zprofile", ".zshrc")]
    posix = shlex.quote(environment_file(system))
    lines = dict.fromkeys(paths, f"if [ -r {posix} ]; then . {posix}; fi  {MARK}")
    if "fish" in system.programs:
        fish = fish_quote(environment_file(system, "fish"))
        path = os.path.join(config_folder(home, system.env), "fish", "config.fish")
        lines[path] = f"if test -r {fish}; source {fish}; end  {MARK}"
    return lines


def complaint(path: str, text: str) -> str:
    """What the file's shell says against the text. It is only parsed: nothing in it is run."""
    name = os.path.basename(path)
    shell = ["bash", "-O", "extglob"]
    if name == "config.fish":
        shell = ["fish"]
    elif name.startswith(".z"):
        shell = ["zsh", "-f"]
    code, said = attempt([*shell, "-n"], feed=os.fsencode(text)) if text else (0, "")
    return said.strip().split("\n")[0] if code not in (0, 127) or "here-document" in said else ""


def last_line(path: str, lines: list[str]) -> int:
    """The index of a line that always leaves the file, and otherwise the number of lines."""
    leaving = (at for at, line in enumerate(lines) if re.match(LEAVES, line))
    reached = (at for at in leaving if not (at and lines[at - 1].endswith("\\")))
    return next((at for at in reached if not complaint(path, "\n".join(lines[:at]))), len(lines))


def hooked(path: str, text: str, hook: str, variable: str) -> str:
    """The start-up file with our line after every line that sets the variable, so that ours has the last word."""
    lines = text.removesuffix("\n").split("\n") if text else []
    end = last_line(path, lines)
    bare = [line.rstrip("\r") for line in lines]
    if hook in bare[:end] and not any(variable in line for line in lines[bare.index(hook) + 1 : end]):
        return text
    before, after = ([line for line in part if line.rstrip("\r") != hook] for part in (lines[:end], lines[end:]))
    if before and before[-1].endswith("\\"):  # it would swallow our line
        before.append("")
    return "\n".join([*before, hook, *after]) + "\n"


def unhooked(system: System) -> list[Tell]:
    """What the person must do about start-up files in which our line cannot be put, or would not be reached."""
    if system.platform == "windows":
        return []
    tells = []
    for path, line in hooks(system).items():
        text = files.read(path) or ""
        lines = text.split("\n")
        if not files.writable(path) and line not in text:
            tells.append(f"{path} is read-only. Add this line to its end yourself: {line}")
        elif said := complaint(path, "\n".join(lines[: last_line(path, lines)]).partition(line)[0]):
            tells.append(f"Mend {path}: its shell stops reading it before cudadoctor's line ({said}).")
    return [Tell(text, then="edit") for text in tells]
