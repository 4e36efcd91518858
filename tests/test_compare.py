"""Two machines side by side, and fleets."""

import json

import pytest

from cudadoctor.facts.driver import Card, Module
from cudadoctor.snapshots.storage import saved

from support import TOOLKIT, WORKSTATION, cudadoctor, machine

OLDER = machine(kernel={"loaded": Module("560.28.03")})
HIDDEN = machine(system={"env": {"CUDA_VISIBLE_DEVICES": ""}}, cuda={"code": 100, "gpus": ()})


@pytest.fixture
def compare(tmp_path):
    def run(*arguments, **machines):
        for name, facts in machines.items():
            (tmp_path / f"{name}.json").write_text(facts if isinstance(facts, str) else saved(facts))
        return cudadoctor("compare", *arguments, *(f"{name}.json" for name in machines), cwd=tmp_path)

    return run


def headings(output):
    return [line for line in output.splitlines() if line and line[0] != " "]


def test_two_machines_show_only_what_differs(compare):
    newer = TOOLKIT._replace(version=(12, 6, 99))
    theirs = machine(toolchain={"toolkits": (newer,), "active": newer}, system={"env": {"CUDAARCHS": "52"}})
    result = compare(mine=WORKSTATION, theirs=theirs)
    assert (result.returncode, headings(result.stdout)) == (0, ["nvcc", "CUDAARCHS", "Findings"])
    assert "  mine.json    12.6.85\n  theirs.json  12.6.99\n" in result.stdout


def test_what_does_not_matter_to_cuda_is_no_difference(compare):
    env = {
        "PATH": "/opt/vim",
        "SHELL": "zsh",
        "SLURM_JOB_ID": "7",
        "LD_LIBRARY_PATH": "/qt",
        "CUDA_VISIBLE_DEVICES": "0",
    }
    other = machine(system={"env": env, "root": True}, hardware={"cards": (Card("0000:41:00.0", 0x2204, "nvidia"),)})
    assert "have the same hardware and software" in compare(a=WORKSTATION, b=other).stdout
    assert json.loads(compare("--json", a=WORKSTATION, b=other).stdout)["odd"] == []


def test_a_fleet_is_grouped_and_the_odd_ones_are_named(compare):
    fleet = {"old": OLDER, "hidden1": HIDDEN, "hidden2": HIDDEN, **{f"n{n}": WORKSTATION for n in range(3)}}
    result = compare("--json", **fleet)
    data = json.loads(result.stdout)
    assert (result.returncode, data["status"], data["machines"]) == (1, "error", 6)
    assert data["odd"] == ["hidden1.json", "hidden2.json", "old.json"] and data["faulty"] == data["odd"][:2]
    assert data["findings"]["env.visible-devices"] == 2
    assert data["groups"][2]["differences"] == {"Driver": "560.28.03, for CUDA 12.6"}
    assert "Odd, 2 machines: hidden1.json, hidden2.json" in compare(**fleet).stdout
    assert compare("--need", "build", **fleet).returncode == 0


def test_between_equal_groups_the_healthy_one_is_usual(compare):
    assert json.loads(compare("--json", bad=HIDDEN, good=WORKSTATION).stdout)["odd"] == ["bad.json"]


def test_a_damaged_file_is_reported_and_the_rest_count(compare):
    result = compare("--json", "absent.json", a=WORKSTATION, cut=saved(WORKSTATION)[:99], b=WORKSTATION)
    data = json.loads(result.stdout)
    assert (result.returncode, data["machines"]) == (2, 2)
    assert [item["file"] for item in data["damaged"]] == ["absent.json", "cut.json"] and "cut.json" in result.stderr
    assert (compare(cut="").returncode, compare(cut="").stdout) == (2, "")


def test_a_folder_of_many_kinds_is_cut_short_with_the_faulty_first(compare, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "holds no .json" in compare("empty").stderr
    kinds = {f"n{n:02}": machine(system={"kernel": f"6.8.{n}"}) for n in range(60)}
    output = compare(**kinds, z=HIDDEN).stdout
    assert headings(output)[2] == "Odd, 1 machine: z.json" and "and 28 more" in output
    assert compare("-v", ".").stdout.count("Odd, ") == 60
