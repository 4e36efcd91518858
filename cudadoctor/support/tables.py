"""cudadoctor's own files: the TOML tables in rules/tables, and its folders of modules."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

PACKAGE = os.path.dirname(os.path.dirname(__file__))
BESIDE = os.path.join(os.path.dirname(PACKAGE), "rules")  # in a checkout; a wheel has the folder inside the package
BUILT_IN = BESIDE if os.path.isfile(os.path.join(BESIDE, "tables", "gpus.toml")) else os.path.join(PACKAGE, "rules")


def parse_toml(text: str, parse_float: Callable[[str], object] = float) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    return tomllib.loads(text, parse_float=parse_float)


@cache
def table(name: str) -> dict[str, Any]:
    """One of rules/tables/*.toml."""
    path = os.path.join(BUILT_IN, "tables", f"{name}.toml")
    return parse_toml(__loader__.get_data(path).decode())  # type: ignore[name-defined]  # reads from a zipapp too


def modules_in(folder: str) -> list[tuple[str, bool]]:
    """The name of each module in a folder, and whether it is a package."""
    if not os.path.isdir(folder):
        import pkgutil  # which reads a zipapp too, and takes a tenth of a check to import

        return [(found.name, found.ispkg) for found in pkgutil.iter_modules([folder])]
    modules = []
    for name in sorted(os.listdir(folder)):
        stem, extension = os.path.splitext(name)
        if extension == ".py" and stem != "__init__" and not stem.startswith("."):
            modules.append((stem, False))
        elif not extension and os.path.isfile(os.path.join(folder, name, "__init__.py")):
            modules.append((name, True))
    return modules
