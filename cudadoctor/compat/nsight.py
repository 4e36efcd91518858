"""Which Java NVIDIA's Eclipse programs start with."""

from __future__ import annotations

from cudadoctor.facts import Facts
from cudadoctor.facts.toolchain import Java


def runs_eclipse(facts: Facts, java: Java) -> bool:
    """NVIDIA's Eclipse programs need Java 8. On macOS they freeze with any update after 151."""
    return java.version[:1] == (8,) and (facts.system.platform != "macos" or java.version <= (8, 151))
