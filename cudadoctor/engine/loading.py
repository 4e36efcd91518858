"""Loads the rules."""

from __future__ import annotations

import importlib
import os
import sys
import types
from collections.abc import Iterable, Iterator
from functools import cache

from cudadoctor.rule import Rule
from cudadoctor.support.tables import BUILT_IN


def modules_of(folder: str) -> Iterator[str]:
    """The names to import a folder's modules by. They may import from each other, and from the built-in ones."""
    package = types.ModuleType(f"cudadoctor_rules_{abs(hash(folder))}")
    package.__path__ = [folder, BUILT_IN]
    sys.modules[package.__name__] = package
    return (f"{package.__name__}.{name}" for name in module_names(folder) if name != "__init__")


def module_names(folder: str) -> list[str]:
    if os.path.isdir(folder):
        return sorted(name[:-3] for name in os.listdir(folder) if name.endswith(".py") and name[0] != ".")
    import pkgutil  # which reads a zipapp too, and takes a tenth of a check to import

    return [found.name for found in pkgutil.iter_modules([folder])]


def rules_in(module: str) -> list[Rule]:
    return [item for item in vars(importlib.import_module(module)).values() if isinstance(item, Rule)]


@cache
def built_in_rules() -> tuple[Rule, ...]:
    return tuple(rule for module in modules_of(BUILT_IN) for rule in rules_in(module))


def load_rules(site_folders: Iterable[str] = ()) -> dict[str, Rule]:
    """Every rule by its id, each one later than its prerequisites."""
    found = {rule.id: rule for rule in built_in_rules()}
    if site_folders:
        from cudadoctor.engine.sites import with_site_rules

        found = with_site_rules(found, site_folders)
    ordered: dict[str, Rule] = {}

    def place(rule: Rule) -> None:
        if rule.id not in ordered:
            for earlier in rule.after:
                place(found[earlier])
            ordered[rule.id] = rule

    for rule in found.values():
        place(rule)
    return ordered
