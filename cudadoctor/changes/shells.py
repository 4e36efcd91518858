"""Variables for every new shell: the generated file that start-up files source, and what it does."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping

from cudadoctor.errors import StepFailed
from cudadoctor.facts.system import JOB_VARIABLES, System
from cudadoctor.host import files
from cudadoctor.steps import SetVariable
from cudadoctor.support.places import variables_file

Reader = Callable[[str], "str | None"]
HEADING = "# Written by cudadoctor. `cudadoctor undo` takes its lines back.\n"
POSIX = (
    HEADING
    + """\
_cudadoctor() { # how, name, value; a path that is not on this machine is left out
    case $1 in flag) _cudadoctor_old=${3#* } ;; set | prepend) _cudadoctor_old=$3 ;; *) _cudadoctor_old= ;; esac
    case $_cudadoctor_old in /*) [ -e "$_cudadoctor_old" ] || return 0 ;; esac
    eval "_cudadoctor_old=\\${$2-}"
    case $1 in
    set) _cudadoctor_old=$3 ;;
    unset) # what a scheduler gave a job stays
        [ "$_cudadoctor_old" != "$3" ] || [ -n "${SLURM_JOB_ID-}${PBS_JOBID-}${LSB_JOBID-}" ] || unset "$2"
        return 0
        ;;
    flag)
        case " $_cudadoctor_old " in *" $3 "*) return 0 ;; esac
        _cudadoctor_old="${_cudadoctor_old:+$_cudadoctor_old }$3"
        ;;
    *)
        _cudadoctor_old=":${_cudadoctor_old}:"
        while [ "${_cudadoctor_old#*":${3}:"}" != "$_cudadoctor_old" ]; do
            _cudadoctor_old="${_cudadoctor_old%%":${3}:"*}:${_cudadoctor_old#*":${3}:"}"
        done
        _cudadoctor_old=${_cudadoctor_old#:}
        _cudadoctor_old=${_cudadoctor_old%:}
        [ "$1" = remove ] || _cudadoctor_old="$3${_cudadoctor_old:+:$_cudadoctor_old}"
        ;;
    esac
    export "$2=$_cudadoctor_old"
}
"""
)
POSIX_END = "unset -f _cudadoctor; unset _cudadoctor_old\n"  # `set -a` would export them
FISH = (
    HEADING
    + """\
function _cudadoctor -a how name value
    set -l file $value
    test $how = flag; and set file (string split -m 1 -- ' ' $value)[-1]
    contains $how set prepend flag; and string match -q -- '/*' $file; and not test -e $file; and return 0
    set -l old "$$name"
    switch $how
        case set
            set -gx $name $value
        case unset
            test "$old" != "$value"; or test -n "$SLURM_JOB_ID$PBS_JOBID$LSB_JOBID"; or set -eg $name
        case flag
            string replace -q -- " $value " "" " $old "; or set -gx $name (string trim -- "$old $value")
        case '*'
            set -l kept
            test $how = remove; or set kept $value
            for folder in $$name
                test "$folder" = "$value"; or set -a kept $folder
            end
            set -gx $name $kept
    end
    true
end
"""
)


def changed(env: Mapping[str, str], steps: Iterable[SetVariable]) -> dict[str, str]:
    """The environment after the steps: what the shell functions above do."""
    result = dict(env)
    for name, value, how in steps:
        old = result.get(name, "")
        others = [folder for folder in old.split(os.pathsep) if folder != value] if old else []
        if how == "unset":
            if old == value and not any(map(env.get, JOB_VARIABLES)):
                result.pop(name, None)
        elif how == "flag":
            if f" {value} " not in f" {old} ":
                result[name] = f"{old} {value}" if old else value
        else:
            rest = os.pathsep.join(others)
            result[name] = {"set": value, "remove": rest, "prepend": value + os.pathsep + rest if rest else value}[how]
    return result


def fish_quote(text: str) -> str:
    return "'" + re.sub(r"([\\'])", r"\\\1", text) + "'"


def environment_file(system: System, suffix: str = "sh") -> str:
    return variables_file(system.home, system.env, suffix)


def saved(text: str) -> list[SetVariable]:
    """The steps in an environment file, which is also the only record of them."""
    lines = re.findall(r"^_cudadoctor (set|unset|prepend|remove|flag) (\w+) (.+)", text, re.M)
    try:
        return [SetVariable(name, shlex.split(value)[0], how) for how, name, value in lines]
    except ValueError:
        raise StepFailed("a line of cudadoctor's env.sh has an unclosed quote; mend or remove that line") from None


def subject(step: SetVariable) -> tuple[str, str]:
    """Of two steps on one subject, only the later counts."""
    if step.how in ("set", "unset"):
        return step.name, ""
    return step.name, step.value.partition(" /")[0] if step.how == "flag" else step.value


def needed_file(step: SetVariable) -> str:
    """What the value names. Where that was deleted, or on another machine with the same home, it would do harm."""
    path = step.value.split(" ", 1)[-1] if step.how == "flag" else step.value
    return path if step.how in ("set", "prepend", "flag") and path.startswith("/") else ""


def superseded(old: SetVariable, new: SetVariable) -> bool:
    """A toolkit's headers must not stay on nvcc's command line once another toolkit comes first."""
    if (new.name, new.how) == ("PATH", "prepend") and old.value.startswith("-isystem "):
        headers, root = old.value.partition(" ")[2].strip('"'), os.path.dirname(new.value)
        return not files.real(headers).startswith(files.real(root) + os.sep)
    return subject(old) == subject(new)


def environment_files(system: System, step: SetVariable, read: Reader) -> dict[str, str]:
    if "\n" in step.value or "\r" in step.value:
        raise StepFailed(f"{step.value!r} holds a line break, which {step.name} cannot be given")
    steps = [old for old in saved(read(environment_file(system)) or "") if not superseded(old, step)]
    steps = sorted([*steps, step], key=lambda one: one.name)  # so that a repeat changes nothing
    texts = {}
    forms: list[tuple[str, str, str, Callable[[str], str]]] = [("sh", POSIX, POSIX_END, shlex.quote)]
    if "fish" in system.programs:
        forms.append(("fish", FISH, "", fish_quote))
    for suffix, start, end, quote in forms:
        path = environment_file(system, suffix)
        rest = (read(path) or "").replace(start, "").replace(end, "").splitlines(keepends=True)
        ours = [f"_cudadoctor {how} {name} {quote(value)}\n" for name, value, how in steps]
        texts[path] = "".join([start, *ours, end, *(line for line in rest if not line.startswith("_cudadoctor "))])
    return texts


def in_force(system: System) -> list[SetVariable]:
    steps = saved(files.read(environment_file(system)) or "")
    return [step for step in steps if files.exists(needed_file(step) or os.sep)]


def for_new_shell(system: System, env: Mapping[str, str], earlier: Iterable[SetVariable] = ()) -> dict[str, str]:
    """`earlier` are steps that `env` may have had from the file, whose flags a new shell does not inherit."""
    steps, start = in_force(system), dict(env)
    for name, value, _ in (old for old in earlier if old.how == "flag" and old not in steps and old.name in start):
        start[name] = f" {start[name]} ".replace(f" {value} ", " ").strip()
    return changed(start, steps)


def for_new_windows_shell(env: Mapping[str, str], steps: list[SetVariable]) -> dict[str, str]:
    """Windows puts the user's PATH after the system's, so a folder added to it shadows nothing."""
    to_path = [step for step in steps if step.name == "PATH" and step.how == "prepend"]
    result = changed(env, [step for step in steps if step not in to_path])
    folders = result.get("PATH", "").split(os.pathsep)
    folders += [step.value for step in to_path if step.value not in folders]
    return result | {"PATH": os.pathsep.join(folders)}
