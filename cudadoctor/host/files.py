"""Reads and replaces files and links. A file is replaced whole or not at all, and keeps its mode, owner and links."""

from __future__ import annotations

import os
import shutil
import sys
from contextlib import suppress

from cudadoctor.errors import StepFailed
from cudadoctor.host.privilege import run

LIMIT = 8 << 20
DRAFT = ".cudadoctor-new"
# $1 is the file and $2 the mode of a new one. `fix --script` uses it too.
PUT = f"""\
set -e
mkdir -p "$(dirname "$1")"
file=$(readlink -f "$1")
trap 'rm -f "$file{DRAFT}"' EXIT
if [ -e "$file" ]; then cp -p "$file" "$file{DRAFT}"; else install -m "$2" /dev/null "$file{DRAFT}"; fi
cat >"$file{DRAFT}"
sync "$file{DRAFT}"
if [ -n "$(find "$file" -links +1 2>/dev/null)" ]; then
    cat "$file{DRAFT}" >"$file"
else
    mv -f "$file{DRAFT}" "$file"
fi
"""


def read(path: str) -> str | None:
    """Nothing for an absent file. Any bytes survive a round trip through write."""
    try:
        if os.path.exists(path) and (not os.path.isfile(path) or os.path.getsize(path) > LIMIT):
            raise StepFailed(f"{path} is not a plain file of at most {LIMIT >> 20} MB, so it is left alone")
        with open(path, encoding="utf-8", errors="surrogateescape", newline="") as file:
            return file.read()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise StepFailed(f"{path} cannot be read: {error.strerror}") from None


def writable(path: str) -> bool:
    """A file that its owner made read-only counts as not writable, even for root."""
    real = os.path.realpath(path)
    if os.path.exists(real) and not (os.access(real, os.W_OK) and os.stat(real).st_mode & 0o200):
        return False
    absent = absent_folders(real)
    return os.access(os.path.dirname(absent[-1] if absent else real), os.W_OK)


def absent_folders(path: str) -> list[str]:
    """The folders that making a path would create, innermost first."""
    folder = os.path.dirname(path)
    return [] if os.path.lexists(folder) else [folder, *absent_folders(folder)]


def require_room(path: str, size: int) -> None:
    existing = path if os.path.exists(path) else os.path.dirname([path, *absent_folders(path)][-1])
    free = shutil.disk_usage(existing).free
    if size > free:
        raise StepFailed(f"{path} needs {-(-size >> 20)} MB, and its disk has {free >> 20} MB free. Make room there.")


def write(path: str, text: str, root: bool = False, mode: int = 0o644) -> None:
    data = text.encode("utf-8", "surrogateescape")
    if root:
        run(["sh", "-c", PUT, "sh", path, f"{mode:o}"], root, data)
        return
    real = os.path.realpath(path)
    try:
        os.makedirs(os.path.dirname(real), exist_ok=True)
        discard_draft(real)
        with open(real + DRAFT, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as draft:
            if os.path.exists(real):
                shutil.copymode(real, real + DRAFT)
                if sys.platform != "win32":
                    os.chown(real + DRAFT, os.stat(real).st_uid, os.stat(real).st_gid)
            draft.write(data)
            draft.flush()
            os.fsync(draft.fileno())
        if os.path.exists(real) and os.stat(real).st_nlink > 1:  # a rename would part it from its other names
            discard_draft(real)  # it has shown that there is room
            with open(real, "r+b") as file:
                file.truncate(file.write(data))
        else:
            os.replace(real + DRAFT, real)
    except OSError as error:
        raise StepFailed(f"{path} cannot be written: {error.strerror}") from None
    finally:
        discard_draft(real)


def discard_draft(path: str) -> None:
    with suppress(OSError):
        os.remove(os.path.realpath(path) + DRAFT)


def remove(path: str, root: bool) -> None:
    if root:
        run(["rm", "-f", "--", path], root)
    elif os.path.lexists(path):
        os.remove(path)


def remove_if_empty(folders: list[str], root: bool) -> None:
    for folder in folders:
        with suppress(OSError, StepFailed):
            run(["rmdir", "--", folder], root) if root else os.rmdir(folder)


def link_target(path: str) -> str | None:
    return os.readlink(path) if os.path.islink(path) else None


def link(path: str, target: str, root: bool) -> None:
    run(["mkdir", "-p", "--", os.path.dirname(path)], root)
    run(["ln", "-sfn", "--", target, path], root)


def replace_line(text: str, old: str, new: str) -> str | None:
    """Nothing when no line reads `old`. The line keeps its indent and its kind of ending."""
    lines = text.split("\n")
    for number, line in enumerate(lines):
        if line.strip().lstrip("\ufeff") == old:
            lines[number] = line.replace(old, new.replace("\n", "\r\n") if line.endswith("\r") else new, 1)
            return "\n".join(lines)
    return None


def without_change(current: str, before: str, after: str) -> str | None:
    """The current text less the change from before to after. Nothing when later edits are in the way."""
    if current == after:
        return before
    from difflib import SequenceMatcher

    old, new, lines = (text.splitlines(keepends=True) for text in (before, after, current))
    kept = {
        i + k: j + k
        for i, j, size in SequenceMatcher(None, new, lines, False).get_matching_blocks()
        for k in range(size)
    }
    for kind, old_start, old_end, start, end in reversed(SequenceMatcher(None, old, new, False).get_opcodes()):
        if kind == "equal":
            continue
        restored, places = old[old_start:old_end], [kept[index] for index in range(start, end) if index in kept]
        if len(places) < end - start and (restored or places):
            return None
        for place in reversed(places):
            del lines[place]
        at = places[0] if places else max((kept[index] + 1 for index in range(start) if index in kept), default=0)
        if restored and at < len(lines) and not restored[-1].endswith("\n"):
            restored = [*restored[:-1], restored[-1] + "\n"]
        lines[at:at] = restored
    return "".join(lines)
