"""A plan as a POSIX shell script, for review or for an administrator. It keeps no journal."""

from __future__ import annotations

from shlex import quote

from cudadoctor.changes.handlers import handler_for
from cudadoctor.changes.handlers.variables import NO_SCRIPT_ON_WINDOWS, files_script
from cudadoctor.changes.plan import Plan
from cudadoctor.errors import BadInput
from cudadoctor.facts.system import System
from cudadoctor.host import files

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


def comment(text: str) -> str:
    return "\n".join(f"## {line}" for line in text.splitlines())


def script(plan: Plan, system: System, driver: bool) -> str:
    if system.platform == "windows":
        raise BadInput(NO_SCRIPT_ON_WINDOWS)
    lines = [PREAMBLE]
    for fix in plan.fixes:
        lines.append(comment(fix.summary))
        for step in fix.steps:
            lines += handler_for(step, system).script(driver)
        lines.append("")
    lines += files_script(plan.files, system)
    lines += [comment(f"Left out, because it needs --driver: {fix.summary}") for fix in plan.withheld]
    return "\n".join(lines)
