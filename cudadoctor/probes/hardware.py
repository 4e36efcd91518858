"""NVIDIA's devices on the PCI bus, which can be read with no driver."""

from __future__ import annotations

import os

from cudadoctor.facts.driver import Card, Hardware
from cudadoctor.host.machine import Host

PCI = "/sys/bus/pci/devices"
NVIDIA = "0x10de"
DISPLAY_CLASS, BRIDGE_CLASS = "0x03", "0x0680"
FIRST_SWITCH = 0x1000  # a bridge with a lower id is part of an nForce chipset


def probe(host: Host) -> Hardware:
    cards, switches = [], 0
    for bus in sorted(host.names(PCI)):
        if host.read(f"{PCI}/{bus}/vendor").strip() != NVIDIA:
            continue
        kind = host.read(f"{PCI}/{bus}/class")
        if kind.startswith(DISPLAY_CLASS):
            driver = os.path.basename(host.link(f"{PCI}/{bus}/driver"))
            cards.append(Card(bus, device_id(host, bus), driver))
        elif kind.startswith(BRIDGE_CLASS) and device_id(host, bus) >= FIRST_SWITCH:
            switches += 1
    return Hardware(tuple(cards), switches)


def device_id(host: Host, bus: str) -> int:
    return int(host.read(f"{PCI}/{bus}/device"), 16)
