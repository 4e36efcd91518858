"""A comparison of machines, for a person and for scripts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from shlex import quote
from typing import Any

from cudadoctor.snapshots.fleet import WORST_FIRST, Fleet, Group

SCHEMA = 1
SHOWN_GROUPS = 20
SHOWN_FILES = 12
HEADLINES = ("System", "GPU", "Driver", "Toolkit")


def fleet_data(fleet: Fleet) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "status": min((group.status for group in fleet.groups), key=WORST_FIRST.index, default="ok"),
        "machines": fleet.size,
        "usual": fleet.groups[0].traits if fleet.groups else {},
        "odd": [file for group in fleet.groups[1:] for file in group.files],
        "faulty": [file for group in fleet.groups if group.status == "error" for file in group.files],
        "findings": fleet.findings(),
        "groups": [
            {
                "files": group.files,
                "status": group.status,
                "findings": group.findings,
                "differences": {difference.what: difference.here for difference in fleet.differences(group)},
            }
            for group in fleet.groups
        ],
        "damaged": [{"file": file, "reason": reason} for file, reason in fleet.damaged.items()],
    }


def machines(count: int) -> str:
    return f"{count:,} machine{'s' * (count != 1)}"


def verdict(group: Group) -> str:
    return ", ".join(f"{severity} {rule}" for rule, severity in group.findings.items()) or "nothing is wrong"


def some(names: Sequence[str], limit: int | None) -> str:
    left_out = len(names) - len(names[:limit])
    return ", ".join(names[:limit]) + f" and {left_out:,} more" * bool(left_out)


def pair_lines(fleet: Fleet) -> Iterator[str]:
    first, second = fleet.groups[0], fleet.groups[-1]
    names = first.files[0], second.files[-1]
    width = max(map(len, names))
    differences = fleet.differences(second)
    if not differences:
        yield from (f"{' and '.join(names)} have the same hardware and software, as far as CUDA goes.", "")
    for what, *values in [*differences, ("Findings", verdict(first), verdict(second))]:
        yield what
        yield from (f"  {name:{width}}  {value}" for name, value in zip(names, values))


def fleet_lines(fleet: Fleet, verbose: bool) -> Iterator[str]:
    usual, *odd = fleet.groups
    most_files, most_groups = (None, None) if verbose else (SHOWN_FILES, SHOWN_GROUPS)
    yield machines(fleet.size) + (f" in {len(fleet.groups):,} groups" if odd else ", all alike" * (fleet.size > 1))
    yield from ("", f"Usual, {machines(len(usual.files))}: {some(usual.files, None if verbose else 3)}")
    yield from (f"  {name}: {text}" for name, text in usual.traits.items() if verbose or name in HEADLINES)
    yield f"  {verdict(usual)}"
    for group in odd[:most_groups]:
        yield from ("", f"Odd, {machines(len(group.files))}: {some(group.files, most_files)}")
        yield from (f"  {what}: {here} (usual: {common})" for what, common, here in fleet.differences(group))
        yield f"  {verdict(group)}"
    if rest := [file for group in odd[len(odd[:most_groups]) :] for file in group.files]:
        yield from ("", f"Also odd: {some(rest, most_files)}. -v shows them all.")
    if counts := fleet.findings():
        yield from ("", "Findings by rule")
        yield from (f"  {count:>6,}  {rule}" for rule, count in counts.items())


def lines(fleet: Fleet, verbose: bool) -> Iterator[str]:
    if fleet.groups:
        yield from pair_lines(fleet) if fleet.size == 2 else fleet_lines(fleet, verbose)
    if faulty := next((group.files[0] for group in fleet.groups if group.status == "error"), ""):
        yield from ("", f"Next: `cudadoctor check --from {quote(faulty)}` has the evidence and the repair.")
