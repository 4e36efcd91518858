"""Every rule to judge by, in order."""

from __future__ import annotations

from collections.abc import Collection
from functools import cache
from graphlib import TopologicalSorter

from cudadoctor.engine.modules import built_in_modules, package_for, rules_in
from cudadoctor.rule import Rule
from cudadoctor.support.tables import BUILT_IN


@cache
def built_in_rules() -> tuple[Rule, ...]:
    modules = built_in_modules(package_for(BUILT_IN))
    return tuple(rule for module in modules for rule in rules_in(module))


def load_rules(site_folders: Collection[str] = ()) -> dict[str, Rule]:
    """Every rule by its id, each one later than those that it comes after."""
    rules = {rule.id: rule for rule in built_in_rules()}
    if site_folders:
        from cudadoctor.engine.sites import with_site_rules

        rules = with_site_rules(rules, site_folders)
    order = TopologicalSorter({id: rule.after for id, rule in rules.items()}).static_order()
    return {id: rules[id] for id in order}
