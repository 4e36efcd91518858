"""The compiler rules against 561 measured compiles, from the real guards of each release's host_config.h."""

import csv
import json

import pytest

from cudadoctor.facts.toolchain import Compiler
from cudadoctor.probes.toolchain.toolkit import compiler_limits
from cudadoctor.support.versions import version

from support import DATA, TOOLKIT, judge, machine

HEADERS = json.loads((DATA / "host-config-guards.json").read_text())
with open(DATA / "compile-matrix.csv", encoding="utf-8") as file:
    ROWS = [row for row in csv.DictReader(file) if not row["flags"] or row["flags"].startswith("-isystem")]


def facts_of(row):
    release, glibc = version(row["nvcc_version"]), version(row["glibc"])
    toolkit = TOOLKIT._replace(
        version=release,
        limits=compiler_limits("\n".join(HEADERS[row["toolkit"]])),
        plain_math=("sinpi",) * (release < (13,)) + ("rsqrt",) * (release < (13, 2)),
        system_headers=bool(row["flags"]),
        include="/usr/include" if row["setup"] == "cuda-headers-in-usr-include" else TOOLKIT.include,
    )
    compiler = Compiler(
        "/usr/bin/c++",
        row["compiler"],
        version(row["compiler_version"]),
        cxx=row["libstdcxx"] != "none",
        libstdcxx=version(row["libstdcxx"]),
        glibc_math=("sinpi",) * (glibc >= (2, 41)) + ("rsqrt",) * (glibc >= (2, 42)),
        system_folders=("/usr/include",),
    )
    return machine(toolchain={"toolkits": (toolkit,), "active": toolkit, "compiler": compiler})


@pytest.mark.parametrize("setup", sorted({row["setup"] for row in ROWS}))
def test_rules_agree_with_every_measured_compile(setup):
    for row in (row for row in ROWS if row["setup"] == setup):
        faults = [rule for rule in judge(facts_of(row)) if rule.startswith("compiler.")]
        assert bool(faults) == (row["result"] == "fail"), row
        if row["failure_kind"] == "guard" and row["libstdcxx"] != "none":
            assert faults == ["compiler.unsupported"], row
