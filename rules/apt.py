"""NVIDIA's apt repositories."""

from __future__ import annotations

import re

from cudadoctor import recipes
from cudadoctor.facts import Facts
from cudadoctor.facts.system import AptSource
from cudadoctor.recipes.systems import repository_name
from cudadoctor.rule import Finding, rule, warning
from cudadoctor.steps import EditLine, fix


def disable(source: AptSource) -> EditLine:
    line = source.line
    return EditLine(
        line.path,
        line.text,
        f"# {line.text}" if line.text.startswith("deb") else f"{line.text}\nEnabled: no",
        root=True,
    )


@rule(
    "apt.repository",
    says=(
        "no_pubkey a4b469963bf863cc",
        "no_pubkey f60f4b3d7fa2af80",
        "no_pubkey ddcae044f796ecb0",
        "conflicting values set for option signed-by",
        "gpg error*nvidia",
        "nvidia.com*is not signed",
        "nvidia.com*is no longer signed",
        "nvidia*does not have a release file",
        "sha1 is not considered secure",
        "unable to locate package cuda",
        "unable to locate package nvidia-container",
        "failed to fetch*download.nvidia",
        "is not known on line*nvidia",
        "the public cuda gpg key does not appear to be installed",
        "nvidia*signatures were invalid",
        "nvidia*signatures couldn't be verified",
        "no_pubkey*3bf863cc",
        "expkeysig*cudatools",
        "badsig*cudatools",
        "nvidia*hash sum mismatch",
        "nvidia*file has unexpected size",
        "is configured multiple times*cuda",
        "public key for cuda*is not installed",
        "openpgp signature verification failed*nvidia",
        "malformed entry*nvidia",
        "unable to locate package nvidia-docker",
        'the gpg keys listed for the "cuda',
    ),
    hints=("gpg|pubkey|signature|signed|repository|repo~ cuda|nvidia",),
)
def repository(facts: Facts) -> Finding | None:
    """An apt source for NVIDIA's repositories is broken.

    One repository listed with two different keyrings stops every apt command. A source without its key, such as one
    from before the 2022 key rotation, fails at each update. One for another release offers packages that do not fit.
    """
    sources = facts.sources.apt
    for source in sources:
        twins = [other for other in sources if other.url == source.url]
        if len({twin.signed_by for twin in twins}) > 1:
            keep = max(twins, key=lambda twin: (twin.has_key, bool(twin.signed_by)))
            return warning(
                f"{source.url} is listed with different keyrings, so every apt command fails.",
                *(twin.line for twin in twins),
                fix=fix(
                    f"Keep the entry in {keep.line.path}.",
                    *(disable(t) for t in twins if t.signed_by != keep.signed_by),
                ),
            )
    own = repository_name(facts.system) if sources else ""
    for source in sources:
        listed = re.search(r"/cuda/repos/((?:ubuntu|debian)\d+)/", source.url)
        if not source.has_key:
            message = f"apt lacks the key that signs {source.url}, so `apt-get update` fails."
        elif listed and own and listed[1] != own:
            message = f"apt takes CUDA packages made for {listed[1]}, which may not fit this {own} system."
        else:
            continue
        replacement = recipes.add_repository(facts).steps if listed else ()
        summary = (
            "Replace the entry with NVIDIA's current one for this system." if replacement else "Disable the entry."
        )
        return warning(message, source.line, fix=fix(summary, disable(source), *replacement))
    return None
