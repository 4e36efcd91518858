"""NVIDIA's apt repositories."""

from __future__ import annotations

import re

from cudadoctor import recipes
from cudadoctor.compat.distributions import apt_repository_name
from cudadoctor.facts import Facts
from cudadoctor.facts.system import AptSource
from cudadoctor.rule import Finding, rule, warning
from cudadoctor.steps import EditLine, Fix, fix


def disable(source: AptSource) -> EditLine:
    line = source.line
    is_one_line = line.text.startswith("deb")
    return EditLine(line.path, line.text, f"# {line.text}" if is_one_line else f"{line.text}\nEnabled: no", root=True)


def conflicting_keyrings(sources: tuple[AptSource, ...]) -> Finding | None:
    for source in sources:
        twins = [other for other in sources if other.url == source.url]
        if len({twin.signed_by for twin in twins}) > 1:
            keep = max(twins, key=lambda twin: (twin.has_key, bool(twin.signed_by)))
            others = [disable(twin) for twin in twins if twin.signed_by != keep.signed_by]
            return warning(
                f"{source.url} is listed with different keyrings, so every apt command fails.",
                *(twin.line for twin in twins),
                fix=fix(f"Keep the entry in {keep.line.path}.", *others),
            )
    return None


def unusable_source(facts: Facts, source: AptSource) -> Finding | None:
    listed = re.search(r"/cuda/repos/((?:ubuntu|debian)\d+)/", source.url)
    own = apt_repository_name(facts.system)
    if not source.has_key:
        message = f"apt lacks the key that signs {source.url}, so `apt-get update` fails."
    elif listed and own and listed[1] != own:
        message = f"apt takes CUDA packages made for {listed[1]}, which may not fit this {own} system."
    else:
        return None

    def replace_entry() -> Fix:
        current = recipes.repository.add(facts).steps if listed else ()
        summary = "Replace the entry with NVIDIA's current one for this system." if current else "Disable the entry."
        return fix(summary, disable(source), *current)

    return warning(message, source.line, fix=replace_entry)


@rule("apt.repository")
def repository(facts: Facts) -> Finding | None:
    """An apt source for NVIDIA's repositories is broken.

    One repository listed with two different keyrings stops every apt command. A source without its key, such as one
    from before the 2022 key rotation, fails at each update. One for another release offers packages that do not fit.
    """
    if found := conflicting_keyrings(facts.sources.apt):
        return found
    for source in facts.sources.apt:
        if found := unusable_source(facts, source):
            return found
    return None
