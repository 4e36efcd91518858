"""Which release suits a machine, and why."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from cudadoctor.compat.drivers import driver_runs, first_branch
from cudadoctor.compat.gpus import code_runs, gpus
from cudadoctor.compat.toolkits import release_architectures
from cudadoctor.facts import Facts
from cudadoctor.recipes.catalogue import known_releases
from cudadoctor.support.tables import table
from cudadoctor.support.versions import Version, dotted


class Judge(NamedTuple):
    facts: Facts
    driver: str  # the one that the toolkit will run on, in words
    level: Version  # the newest release that it serves in full

    def hardware_objection(self, release: Version) -> str:
        targets = release_architectures(release)
        known = {target for row in table("releases")["release"] for target in row.get("targets", ())}
        for gpu in gpus(self.facts):
            runs = code_runs(targets, gpu.capability) if gpu.estimated else gpu.capability in targets
            if (
                gpu.capability > 75 and gpu.capability not in known
            ):  # newer than the tables: only the latest releases have a chance
                runs = release >= known_releases()[-1]
            if gpu.capability and not runs:
                return f"CUDA {dotted(release)} cannot build for the {gpu.name} (sm_{gpu.capability})"
        return ""

    def objection(self, release: Version) -> str:
        """Why the release cannot be used here, if it cannot."""
        wants = self.facts.wants
        if hardware := self.hardware_objection(release):
            return hardware
        if not wants.allows_toolkit(release):
            return f"CUDA {dotted(release)} is outside {wants.toolkit}, which {wants.file} asks for"
        if not driver_runs(self.level, release):
            needed = f"driver {first_branch(release)} or later" if first_branch(release) else "a newer driver"
            return f"CUDA {dotted(release)} needs {needed}, and this machine has {self.driver}"
        return ""

    def in_full(self, release: Version) -> bool:
        """Past the driver's level, only code built for the exact GPU runs."""
        return not self.level or release <= self.level

    def reason(self, release: Version, source: str) -> str:
        """What keeps the choice from being the next release."""
        later = next((other for other in known_releases() if other > release), ())
        if not self.in_full(release):
            return f"the nearest to {self.driver} that {source} has"
        if later and self.hardware_objection(later):
            return f"the newest that builds for the {min(gpus(self.facts), key=lambda gpu: gpu.capability).name}"
        if later and not self.facts.wants.allows_toolkit(later):
            return f"the newest that {self.facts.wants.file} allows"
        if later and not self.in_full(later):
            return f"the newest that {self.driver} serves in full"
        return f"the newest that suits this machine in {source}"


def nearest(wanted: Version, possible: Sequence[Version]) -> Version:
    aim = wanted[0] * 100 + (wanted[1] if len(wanted) > 1 else 50)
    return min(possible, key=lambda release: (abs(release[0] * 100 + release[1] - aim), release), default=())
