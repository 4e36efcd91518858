"""What this machine can say about toolkits with no network."""

from __future__ import annotations

import os
import re

from cudadoctor.facts.toolchain import Toolkit
from cudadoctor.host.privilege import attempt
from cudadoctor.recipes.catalogue import Catalogue
from cudadoctor.support.versions import Version, version

LISTINGS = {"distro": ["apt-cache", "policy", "nvidia-cuda-toolkit"], "pacman": ["pacman", "-Si", "cuda"]}


def releases_in(pattern: str, text: str) -> list[Version]:
    return sorted({version(found.replace("-", "."))[:2] for found in re.findall(pattern, text, re.M)})


class LocalCatalogue(Catalogue):
    """Also looks at the package manager's own lists, and at the toolkits that are installed."""

    def releases(self, method: str) -> list[Version]:
        answer = attempt(LISTINGS[method])[1] if method in LISTINGS else ""
        return releases_in(r"^ *(?:Candidate|Version) *: (?:\d+:)?(\d+\.\d+)", answer) or super().releases(method)

    def lacks_libraries(self, toolkit: Toolkit) -> bool:
        headers = (os.path.join(toolkit.include, name) for name in ("cublas_v2.h", "cusparse.h", "nvrtc.h"))
        return self.order.libraries and not all(map(os.path.exists, headers))
