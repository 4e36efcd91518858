"""One module a framework, named as the framework is imported, each with a DESCRIPTOR.

What rules and recipes need to know of it is in its section of rules/tables/frameworks.toml.
"""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from cudadoctor.support.tables import modules_in

if TYPE_CHECKING:
    from cudadoctor.probes.python.descriptor import Descriptor


def module_names() -> list[str]:
    return [name for name, _ in modules_in(__path__[0])]


def descriptor_of(name: str) -> Descriptor:
    descriptor: Descriptor = importlib.import_module(f"{__name__}.{name}").DESCRIPTOR
    return descriptor


def candidates(listings: Mapping[str, Sequence[str]]) -> dict[str, Descriptor]:
    """Those whose name starts the name of something in site-packages. The other modules are never imported."""
    entries = "".join(f"/{entry}" for listing in listings.values() for entry in listing).lower()
    names = [name for name in module_names() if f"/{name}" in entries]
    return {name: descriptor_of(name) for name in names}
