"""Verdicts, and the forms of the report."""

import errno
import json

import pytest
from rich.cells import cell_len

from cudadoctor.engine.loading import load_rules
from cudadoctor.engine.verdict import diagnose
from cudadoctor.facts import Facts
from cudadoctor.facts.driver import Cuda, Hardware, Kernel, Loader, Node
from cudadoctor.facts.system import System
from cudadoctor.facts.toolchain import Toolchain
from cudadoctor.reports import data, markdown, terminal
from cudadoctor.rule import error, rule

from support import GCC, WORKSTATION, in_lab, machine

RULES = load_rules()
NO_GPU = {"hardware": Hardware(), "cuda": Cuda(), "kernel": Kernel(), "loader": Loader()}
NEW_GCC = {"toolchain": {"compiler": GCC._replace(version=(14, 2, 0), path="/opt/编程 [red]\x1b[2J<b>/gcc")}}


def verdict(facts, rules=RULES):
    report = diagnose(facts, rules)
    return report.status, report.can, [(found.rule, found.severity) for found in report.findings]


def test_a_healthy_machine_has_no_finding():
    assert verdict(WORKSTATION) == ("ok", {"build": True, "run": True}, [])


def test_no_gpu_is_a_warning_until_it_is_needed():
    assert verdict(machine(**NO_GPU)) == ("warning", {"build": True, "run": False}, [("gpu.none", "warning")])
    assert verdict(machine(**NO_GPU, wants={"need": ("run",)}))[::2] == ("error", [("gpu.none", "error")])
    assert verdict(machine(**NO_GPU, wants={"need": ("build",)}))[0] == "ok"


def test_no_toolkit_is_a_note_until_nothing_is_possible():
    assert verdict(machine(toolchain=Toolchain()))[::2] == ("ok", [("toolkit.missing", "info")])
    assert set(verdict(machine(toolchain=Toolchain(), **NO_GPU))[2]) == {
        ("toolkit.missing", "error"),
        ("gpu.none", "error"),
    }


def test_an_error_outside_what_is_needed_is_shown_as_a_warning_and_does_not_count():
    assert verdict(machine(**NEW_GCC, wants={"need": ("run",)}))[::2] == ("ok", [("compiler.unsupported", "warning")])


def test_ignoring_a_cause_does_not_bring_out_its_consequences():
    assert verdict(machine(**NO_GPU, wants={"ignore": ("gpu.none",)})) == ("ok", {"build": True, "run": False}, [])


def test_an_unknown_area_is_neither_absent_nor_a_pass():
    facts = machine(toolchain=Toolchain())._replace(unknown={"toolchain": "nvcc hung"})
    assert verdict(facts) == ("warning", {"build": None, "run": None}, [("check.unknown", "warning")])


def test_only_a_finding_that_stops_silences_later_rules():
    for stops, expected in (True, ["a.first"]), (False, ["a.second", "a.first"]):
        first = rule("a.first")(lambda facts, stops=stops: error("first", stops=stops))
        second = rule("a.second", after=("a.first",))(lambda facts: error("second"))
        assert [id for id, _ in verdict(WORKSTATION, {"a.first": first, "a.second": second})[2]] == expected


@pytest.mark.parametrize("found", RULES.values(), ids=list(RULES))
def test_every_rule_has_a_page(found):
    assert found.page[0].endswith(".")
    assert len(found.page) > 1


def test_the_report_fits_60_columns_and_foreign_text_stays_text(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    report = diagnose(machine(**NEW_GCC), RULES)
    terminal.show(report)
    shown = capsys.readouterr().out
    assert "\x1b" not in shown
    assert "[red]" in shown
    assert [
        line for line in shown.splitlines() if cell_len(line) > 60 and "apt-get" not in line and "export" not in line
    ] == []
    assert r"\<b\>" in "\n".join(markdown.lines(report))
    data.show(report)
    assert "\x1b[2J" in json.loads(capsys.readouterr().out)["findings"][0]["message"]


@pytest.mark.lab
def test_terminals_and_locales():
    script = """
        TERM=xterm script -qec cudadoctor /dev/null | grep -c $'\\e\\\\[32m'
        TERM=xterm NO_COLOR=1 script -qec cudadoctor /dev/null | grep -c $'\\e\\\\[3' || true
        LC_ALL=C cudadoctor | grep -c '^+ GPU'
        PYTHONIOENCODING=gbk cudadoctor | iconv -f gbk | grep -c '+ GPU'
        PYTHONIOENCODING=gbk cudadoctor | iconv -f gbk | grep -m 1 -c 编程
    """
    coloured, *rest = in_lab("runtime-not-loadable", script).split()
    assert int(coloured) > 0
    assert rest == ["0", "1", "1", "1"]
    assert len(in_lab("healthy", "cudadoctor").splitlines()) < 12


@pytest.mark.parametrize(("mode", "named"), [(0o666, "label=disable"), (0o660, "--group-add 44")])
def test_a_refusal_that_the_mode_does_not_explain_is_a_security_modules(mode, named):
    node = Node("/dev/nvidiactl", 195, mode, "video", 44, errno.EACCES)
    facts = Facts(system=System(container="podman"), kernel=Kernel(nodes=(node,)))
    assert named in load_rules()["device.permission"].judge(facts).fix.summary
