"""NVIDIA's devices on the PCI bus, which can be read with no driver."""

from __future__ import annotations

import os

from cudadoctor.facts.driver import Card, Hardware
from cudadoctor.host.machine import Host

PCI = "/sys/bus/pci/devices"


def probe(host: Host) -> Hardware:
    cards, switches = [], 0
    for bus in sorted(host.names(PCI)):
        if host.read(f"{PCI}/{bus}/vendor").strip() == "0x10de":
            kind = host.read(f"{PCI}/{bus}/class")
            switches += kind.startswith("0x0680") and int(host.read(f"{PCI}/{bus}/device"), 16) >= 0x1000  # not nForce
            if kind.startswith("0x03"):
                driver = os.path.basename(host.link(f"{PCI}/{bus}/driver"))
                cards.append(Card(bus, int(host.read(f"{PCI}/{bus}/device"), 16), driver))
    return Hardware(tuple(cards), switches)
