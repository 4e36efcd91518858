"""Python environments made of files, with real shared libraries where gcc can make them."""

import shutil
import subprocess

import pytest

from cudadoctor.host.machine import Host
from cudadoctor.probes import loader, python

from support import machine

needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc to make shared libraries")


def write(path, text="", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def installation(prefix, name="python3.12"):
    """An interpreter that cannot be started, with a standard library beside it. Returns its site-packages."""
    write(prefix / "bin" / name, "binary", 0o755)
    (prefix / "bin/python3").symlink_to(name)
    write(prefix / "lib" / name / "os.py")
    (prefix / "lib" / name / "site-packages").mkdir()
    return prefix / "lib" / name / "site-packages"


def venv(prefix, base=None, system="false"):
    base = base or prefix.with_name("base")
    if not base.exists():
        installation(base)
    write(
        prefix / "pyvenv.cfg", f"home = {base}/bin\r\ninclude-system-site-packages = {system}\r\nversion = 3.12.1\r\n"
    )
    (prefix / "bin").mkdir()
    (prefix / "bin/python").symlink_to(base / "bin/python3")
    wheel(prefix / "lib/python3.12/site-packages", "pip", "25.0")
    return prefix / "lib/python3.12/site-packages"


def wheel(site, name, version, *requires, files=(), installer="pip"):
    info = site / f"{name.replace('-', '_')}-{version}.dist-info"
    write(info / "METADATA", "".join(f"Requires-Dist: {line}\n" for line in requires))
    write(info / "INSTALLER", f"{installer}\n")
    write(info / "RECORD", "".join(f"{path},sha256=x,{len(text)}\n" for path, text in dict(files).items()))
    for path, text in dict(files).items():
        write(site / path, text)


def torch(site, version="2.5.1", cuda="12.4", *requires, **more):
    source = (
        f"__all__ = ['__version__', 'cuda', 'hip', 'xpu']\n__version__ = '{version}'\ncuda: Optional[str] = {cuda!r}\n"
    )
    wheel(site, "torch", version, *requires, files={"torch/version.py": source}, **more)


def shared_library(path, source="", needs=(), rpath="", runpath=""):
    """`path` may carry a full version, as a toolkit's files do; then its soname is a link to it."""
    stem, _, numbers = path.name.partition(".so")
    soname = f"{stem}.so{'.'.join(numbers.split('.')[:2])}"
    path.parent.mkdir(parents=True, exist_ok=True)
    options = [f"-Wl,-soname,{soname},--no-as-needed"]
    if runpath:
        options.append(f"-Wl,--enable-new-dtags,-rpath,{runpath}")
    elif rpath:
        options.append(f"-Wl,--disable-new-dtags,-rpath,{rpath}")
    command = ["gcc", "-shared", "-fPIC", *options, *needs, "-xc", "-", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    if soname != path.name:
        path.with_name(soname).symlink_to(path.name)
    return path


def probed(given="", cwd="/", **env):
    with Host({"HOME": "/nonexistent"} | {name: str(value) for name, value in env.items()}, cwd=str(cwd)) as host:
        host.ask = lambda *_: ""  # this machine's own loader cache has no say
        return python.probe(host, str(given), lambda: loader.probe(host))


def examined(given, **env):
    """A healthy workstation with that environment."""
    return machine(python=probed(given, **env))
