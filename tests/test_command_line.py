"""The real command on this machine, whatever it has."""

import json
import os
import shutil
import subprocess

import pytest

from cudadoctor import __version__
from cudadoctor.cli import main as cli

from support import cudadoctor


def test_no_arguments_means_check_and_the_status_follows_the_report():
    result = cudadoctor("--json")
    report = json.loads(result.stdout)
    assert result.returncode == (report["status"] == "error")
    assert cudadoctor("check", "--strict").returncode == (report["status"] != "ok")
    assert {"build", "run"} <= report["can"].keys()


def test_version():
    assert cudadoctor("--version").stdout == f"cudadoctor {__version__}\n"


@pytest.mark.parametrize("command", cli.COMMANDS)
def test_help_has_examples(command):
    assert f"cudadoctor {command}" in cli.parser_for(command).format_help().partition("examples:")[2]


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["chek"], "check"),
        (["check", "--need", "buidl"], "build"),
        (["check", "--ignore", "gpu.non"], "gpu.none"),
        (["check", "--timeout", "nan"], "--timeout"),
        (["check", "--json", "--markdown"], "not allowed"),
        (["fix", "--only", "driver.noveau"], "driver.nouveau"),
        (["fix", "--apply", "--script", "--yes"], "choose one"),
    ],
)
def test_bad_usage_is_status_2_with_a_hint(arguments, hint):
    result = cudadoctor(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert hint in result.stderr


def test_a_defect_is_status_3_without_a_traceback(monkeypatch, capsys):
    monkeypatch.setattr(cli, "dispatch", lambda words: 1 / 0)
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)
    assert cli.main([]) == 3
    assert "ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("shell", "script"),
    [
        ("bash", 'COMP_WORDS=(cudadoctor check --need b); COMP_CWORD=3; _cudadoctor_complete; echo "${COMPREPLY[@]}"'),
        ("zsh", "(( $+_comps[cudadoctor] )) && echo build"),
        ("fish", "complete -C 'cudadoctor check --need b'"),
    ],
)
def test_completion_in_real_shells(shell, script, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    start = "autoload -U compinit; compinit -u\n" * (shell == "zsh") + cudadoctor("completion", shell).stdout
    result = subprocess.run(
        [shell, "-c", start + script], env=os.environ | {"HOME": tmp_path}, capture_output=True, text=True
    )
    assert (result.stdout.split(), result.stderr) == (["build"], "")
