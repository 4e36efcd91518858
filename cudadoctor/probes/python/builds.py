"""Has each descriptor read its framework, and adds what is found the same way for all."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from cudadoctor.compat.frameworks import framework_names
from cudadoctor.facts.driver import Loader
from cudadoctor.facts.python import Framework, Python
from cudadoctor.host.machine import Host
from cudadoctor.probes.python.descriptor import Descriptor
from cudadoctor.probes.python.libraries import with_libraries


def read_frameworks(
    host: Host, python: Python, descriptors: Mapping[str, Descriptor], loader: Callable[[], Loader]
) -> tuple[Framework, ...]:
    """In the table's order. So the table is loaded here, while the driver is still being waited for."""
    frameworks = []
    for descriptor in descriptors.values():
        framework = descriptor.read(host, python)
        if not framework:
            continue
        framework = framework._replace(installer=installer(host, python, framework, descriptor))
        if framework.cuda:
            framework = with_libraries(host, python, framework._replace(build="CUDA"), descriptor, loader())
        frameworks.append(framework)
    return tuple(sorted(frameworks, key=lambda framework: framework_names().index(framework.name)))


def installer(host: Host, python: Python, framework: Framework, descriptor: Descriptor) -> str:
    package = python.packages.get(framework.package)
    recorded = host.peek(f"{package.info}/INSTALLER", 64).strip() if package else ""
    if python.kind == "conda" and recorded not in ("pip", "uv"):
        name = descriptor.conda_name or framework.name
        if host.glob(python.prefix, f"conda-meta/{name}-*.json"):
            return "conda"
    return recorded or "pip"
