"""The TOML tables in rules/tables."""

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
