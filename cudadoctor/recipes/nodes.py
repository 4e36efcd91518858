"""The driver's device files, made now and again at every boot."""

from __future__ import annotations

from cudadoctor.facts import Facts
from cudadoctor.steps import Fix, Link, Run, Step, Tell, WriteFile, fix

SCRIPT_PATH = "/usr/local/sbin/nvidia-uvm-nodes"
SCRIPT = """\
#!/bin/sh
# Written by cudadoctor. Makes the NVIDIA driver's device files, with the owner and mode that the driver asks for.
set -e
grep -q ' nvidia-uvm$' /proc/devices || modprobe nvidia-uvm
parameter() { sed -n "s/^$1: //p" /proc/driver/nvidia/params; }
node() { # file, name in /proc/devices, minor number
    major=$(awk -v name="$2" '$2 ~ name { print $1; exit }' /proc/devices)
    if [ ! -c "/dev/$1" ] || [ "$(stat -c %t "/dev/$1")" != "$(printf %x "$major")" ]; then
        rm -f "/dev/$1"
        mknod -m "$(printf %o "$(parameter DeviceFileMode)")" "/dev/$1" c "$major" "$3"
        chown "$(parameter DeviceFileUID):$(parameter DeviceFileGID)" "/dev/$1"
    fi
}
node nvidiactl '^nvidia(-frontend)?$' 255
sed -n 's/^Device Minor:[[:space:]]*//p' /proc/driver/nvidia/gpus/*/information | while read -r minor; do
    node "nvidia$minor" '^nvidia(-frontend)?$' "$minor"
done
node nvidia-uvm '^nvidia-uvm$' 0
node nvidia-uvm-tools '^nvidia-uvm$' 1
"""
UNIT_PATH = "/etc/systemd/system/nvidia-uvm-nodes.service"
UNIT = f"""\
[Unit]
Description=Make the NVIDIA driver's device files
After=systemd-modules-load.service

[Service]
Type=oneshot
ExecStart={SCRIPT_PATH}
"""


def at_every_boot(facts: Facts) -> Fix:
    present = {node.path for node in facts.kernel.nodes}
    made = () if "/dev/nvidia-uvm" in present else ("/dev/nvidia-uvm", "/dev/nvidia-uvm-tools")
    boot: list[Step] = [
        WriteFile(UNIT_PATH, UNIT, root=True),
        Link("/etc/systemd/system/multi-user.target.wants/nvidia-uvm-nodes.service", UNIT_PATH, root=True),
    ]
    if not facts.system.systemd:
        boot = [Tell(f"Have this system's init run {SCRIPT_PATH} at every boot.")]
    return fix(
        "Make the device files, now and at every boot.",
        WriteFile(SCRIPT_PATH, SCRIPT, root=True, mode=0o755),
        Run((SCRIPT_PATH,), root=True, undo=("rm", "-f", *made) if made else ()),
        *boot,
    )
