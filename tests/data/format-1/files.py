"""Lists a lab machine's files, and lays recorded ones down. It runs as root, and only inside the lab.

files.py list                       print every file that a recorded run could have changed
files.py lay FILE before|after      make the paths in a run's files.json as they were then
"""

import json
import os
import shutil
import stat
import sys
from pathlib import Path

WATCHED = (
    "home/dev",
    "etc/apt",
    "etc/ld.so.conf.d",
    "usr/bin/nv*",
    "usr/local/cuda*",
    "usr/share/keyrings",
    "var/lib/dpkg/info/nvidia*",
    "var/lib/dpkg/status",
    "var/lib/lab/cuinit",
    "var/lib/lab/registry",
)
# cudadoctor's journals and downloads outlast an undo, and the simulated pip writes its own torch/__init__.py.
UNWATCHED = ("/.local/state", "/.cache", "/__pycache__", "/torch/__init__.py")
RECORDED_PYTHON = "python3.11"


def describe(path):
    status = path.lstat()
    if path.is_symlink():
        return {"owner": status.st_uid, "link": os.readlink(path)}
    found = {"owner": status.st_uid, "mode": f"{stat.S_IMODE(status.st_mode):o}"}
    if path.is_file():
        found["text"] = path.read_bytes().decode(errors="surrogateescape")
    return found


def listing():
    paths = []
    for pattern in WATCHED:
        for top in Path("/").glob(pattern):
            paths.append(top)
            if not top.is_symlink():
                paths += top.rglob("*")
    return {str(path): describe(path) for path in paths if not any(part in str(path) for part in UNWATCHED)}


def lay(path, recorded):
    """`recorded` is None for a path that was absent."""
    if path.is_symlink() or path.is_file():
        path.unlink()
    if recorded is None:
        shutil.rmtree(path, ignore_errors=True)
        return
    if "link" in recorded:
        path.symlink_to(recorded["link"])
    elif "text" in recorded:
        path.write_bytes(recorded["text"].encode(errors="surrogateescape"))
    else:
        path.mkdir(exist_ok=True)
    if "mode" in recorded:
        path.chmod(int(recorded["mode"], 8))
    os.lchown(path, recorded["owner"], recorded["owner"])
    os.utime(path, (0, 0), follow_symlinks=False)  # or undo would take it for a later edit


def main(verb, file="", moment=""):
    if not Path("/var/lib/lab").is_dir():
        sys.exit("this runs only in a lab machine")
    if verb == "list":
        print(json.dumps(listing()))
        return
    python = Path("/usr/bin/python3").resolve().name
    for path, moments in sorted(json.loads(Path(file).read_text()).items()):
        lay(Path(path.replace(RECORDED_PYTHON, python)), moments[moment])


if __name__ == "__main__":
    main(*sys.argv[1:])
