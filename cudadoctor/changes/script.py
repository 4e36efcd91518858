"""A plan as a POSIX shell script, for review or for an administrator. It keeps no journal."""

from __future__ import annotations

import re
from collections.abc import Iterator
from shlex import join, quote

from cudadoctor.changes import shells, startup
from cudadoctor.changes.managers import unattended
from cudadoctor.changes.plan import Plan
from cudadoctor.compat.drivers import DRIVER_PACKAGE
from cudadoctor.facts.system import System
from cudadoctor.host import files
from cudadoctor.steps import (
    CheckKey,
    Copy,
    Download,
    EditLine,
    Link,
    Packages,
    Redist,
    Run,
    SetVariable,
    Step,
    Tell,
    Unpack,
    WriteFile,
    needs_root,
)

PREAMBLE = f"""\
#!/bin/sh
# Written by cudadoctor. Run it as yourself: it calls sudo where it must. `cudadoctor undo` does not know of it.
# shellcheck disable=SC1003,SC2016,SC2317,SC2329
set -eu
as_root() {{ if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }}
put() {{ # as_root or env, file, mode of a new file; the text comes on standard input
    "$1" sh -c {quote(files.PUT)} sh "$2" "$3"
}}
edit() {{ # as_root or env, file, old line, new text
    text=$(OLD=$3 NEW=$4 awk '{{ line = $0; gsub(/^[ \\t]+|[ \\t\\r]+$/, "", line) }}
        !done && line == ENVIRON["OLD"] {{ print ENVIRON["NEW"]; done = 1; next }} {{ print }}' "$2")
    printf '%s\\n' "$text" | put "$1" "$2" 644
}}
hook() {{ # start-up file, line, the line that it goes before if not at the end
    text=$({{ [ ! -e "$1" ] || cat "$1"; }} | NEW=$2 LAST=$3 awk '
        function add() {{ if (!done++) print (old ~ /\\\\$/ ? "\\n" : "") ENVIRON["NEW"] }}
        $0 == ENVIRON["NEW"] {{ next }} $0 != "" && $0 == ENVIRON["LAST"] {{ add() }}
        {{ print; old = $0 }} END {{ add() }}')
    printf '%s\\n' "$text" | put env "$1" 644
}}
check_key() {{ # file, fingerprint
    found=$(gpg --with-colons --import-options show-only --import "$1" |
        awk -F: 'last == "pub" {{ print $10 }} {{ last = $1 }}')
    [ "${{#found}}" = 40 ] && [ "${{found%"$2"}}" != "$found" ] && return
    echo "$1 holds the key $found, and $2 was expected." >&2
    exit 1
}}
refuse() {{ # a pattern for lines of apt's simulation, the reason, an apt-get command
    pattern=$1 reason=$2
    shift 2
    if "$@" --simulate | grep -P "$pattern"; then
        echo "$reason" >&2
        exit 1
    fi
}}
"""
DRIVER = f"^Inst (?:{DRIVER_PACKAGE.pattern})[ :]", "This would touch the driver. To allow that, add --driver."


def comment(text: str) -> str:
    return "\n".join(f"## {line}" for line in text.splitlines())


def commands(step: Step, driver: bool) -> Iterator[str]:
    actor = "as_root" if needs_root(step) else "env"
    prefix = "as_root " * needs_root(step)
    if isinstance(step, WriteFile):
        yield f"printf %s {quote(step.content)} | put {actor} {quote(step.path)} {step.mode:o}"
    elif isinstance(step, EditLine):
        yield join(["edit", actor, step.path, step.old, step.new])
    elif isinstance(step, Link):
        yield f'{prefix}mkdir -p "$(dirname {quote(step.path)})"'
        yield prefix + join(["ln", "-sfn", "--", step.target, step.path])
    elif isinstance(step, Download):
        yield join(["curl", "--fail", "--location", "--create-dirs", "--output", step.path, step.url])
        if step.checksum:
            algorithm, _, digest = step.checksum.partition(":")
            yield f"printf '%s\\n' {quote(f'{digest}  {step.path}')} | {quote(algorithm + 'sum')} -c"
    elif isinstance(step, CheckKey):
        yield join(["check_key", step.path, step.fingerprint])
    elif isinstance(step, Copy):
        yield step.show().replace("sudo ", prefix, 1)
    elif isinstance(step, Redist):
        from cudadoctor.changes.redist import expand

        yield from (line for part in expand(step) for line in commands(part, driver))
    elif isinstance(step, Unpack):
        yield from (join(["mkdir", "-p", step.folder]), step.show())
    elif isinstance(step, Packages):
        for command in unattended(step):
            if command[:2] == ["apt-get", "install"]:
                yield "as_root apt-get update || true"
                yield from [join(["refuse", *DRIVER, *command])] * (not driver)
                shown = "|".join(map(re.escape, (*step.remove, *step.displaces)))
                yield join(["refuse", f"^Remv (?!(?:{shown})[ :])", "The plan did not show that removal.", *command])
            yield prefix + "env DEBIAN_FRONTEND=noninteractive " * (step.manager == "apt") + join(command)
    elif isinstance(step, Run):
        yield prefix + join(step.argv)
    elif isinstance(step, Tell):
        yield f"printf '%s\\n' {quote(step.text)}"
    else:
        yield comment(f"{step.show()} (written below)")


def script(plan: Plan, system: System, driver: bool) -> str:
    lines = [PREAMBLE]
    for fix in plan.fixes:
        lines += [comment(fix.summary), *(line for step in fix.steps for line in commands(step, driver)), ""]
    if any(isinstance(step, SetVariable) for step in plan.steps):
        hooks = startup.hooks(system)
        for path, change in plan.files.items():
            if path in hooks:
                following = change.after.partition(f"{hooks[path]}\n")[2].partition("\n")[0]
                lines.append(join(["hook", path, hooks[path], following]))
            elif change.after.startswith(shells.HEADING):
                lines += commands(WriteFile(path, change.after), driver)
    lines += [comment(f"Left out, because it needs --driver: {fix.summary}") for fix in plan.withheld]
    return "\n".join(lines)
