"""Has cudadoctor take a lab machine for macOS or Windows, with a folder of files for the user's registry."""

from pathlib import Path

from cudadoctor.host import registry
from cudadoctor.host.machine import Host

REGISTRY = Path("/var/lib/lab/registry")
Host.platform = Path("/var/lib/lab/platform").read_text()
registry.read = lambda name: (REGISTRY / name).read_text() if (REGISTRY / name).exists() else None
registry.write = lambda name, value: (
    (REGISTRY / name).unlink() if value is None else (REGISTRY / name).write_text(value)
)
