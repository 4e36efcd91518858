"""One descriptor for each package manager: a module named after it, whose MANAGER is a subclass of Manager.

A descriptor knows commands and reads their output. It runs them only through the Shell that it is lent.
"""

from __future__ import annotations

import importlib

from cudadoctor.managers.base import Manager


def manager_named(name: str) -> type[Manager]:
    descriptor: type[Manager] = importlib.import_module(f"{__name__}.{name.replace('-', '_')}").MANAGER
    return descriptor
