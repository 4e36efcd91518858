"""The user's Python environment, read from its files. No framework is imported."""

from __future__ import annotations

from collections.abc import Callable

from cudadoctor.facts.driver import Loader
from cudadoctor.facts.python import Python
from cudadoctor.host.machine import Host
from cudadoctor.probes.python.environment import environment
from cudadoctor.probes.python.packages import installed, overlaps


def probe(host: Host, interpreter: str, loader: Callable[[], Loader]) -> Python:
    python = environment(host, interpreter)
    packages = installed(host, python.site_packages)
    python = python._replace(packages=packages, overlaps=tuple(overlaps(host, packages)))
    if packages.keys() <= {"pip"} and not host.find("torch/version.py", python.site_packages):
        return python

    from cudadoctor.probes.python.frameworks import frameworks
    from cudadoctor.probes.python.libraries import with_libraries

    found = [with_libraries(host, python, one, loader()) if one.cuda else one for one in frameworks(host, python)]
    return python._replace(frameworks=tuple(found))
