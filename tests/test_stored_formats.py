"""Snapshots and journals that the released code wrote still replay and undo. See data/format-1/README.md."""

import json
from typing import NamedTuple

import pytest

from cudadoctor.facts import Facts
from cudadoctor.snapshots.storage import load

from support import AS_DEV, DATA, cudadoctor, in_lab

STORED = DATA / "format-1"
VERDICTS = json.loads((STORED / "verdicts.json").read_text())
CORRECTED_ABILITIES = {  # where the released code said "yes" without grounds
    "cmake-cache-outlives-toolkit": {"build": False},  # its own error says that the folder builds no CUDA code
    "nvcc-not-executable": {"run": None},  # rules that bear on running need the toolchain, which is unknown
}


class Run(NamedTuple):
    machine: str
    title: str
    state: str = "applied"


RUNS = {
    "start-up-files": Run("nvcc-not-found", "Repair toolkit.not-on-path"),
    "root-file-and-refresh": Run("stub-in-loader-cache", "Repair driver.stub-library"),
    "link": Run("dangling-link", "Repair toolkit.broken-link"),
    "folder": Run("nothing-at-all", "Install CUDA"),
    "command": Run("cmake-cache-outlives-toolkit", "Repair cmake.cuda-compiler"),
    "apt": Run("fabric-manager", "Repair driver.fabric-manager"),
    "pip": Run("torch-cpu-build", "Repair python.cpu-build"),
    "windows-variable": Run("windows-13-without-x64", "Repair path.library"),
    "interrupted-refresh": Run("stub-in-loader-cache", "Repair driver.stub-library", "interrupted"),
    "interrupted-apt": Run("fabric-manager", "Repair driver.fabric-manager", "interrupted"),
}
JOURNAL = ".local/state/cudadoctor/000001.json"
LEFT_BY_SIMULATED_APT = "/var/lib/dpkg/info/nvidia-fabricmanager-560.list"


def snapshot_path(name):
    return STORED / "snapshots" / f"{name}.json"


def stored_journal(name):
    return (STORED / "journals" / name / "000001.json").read_text()


def entries_of(journal):
    return journal["entries"] + journal["open"]


def test_the_snapshots_fill_every_area():
    snapshots = [load(str(snapshot_path(name))) for name in VERDICTS]
    for area in json.loads(snapshot_path("compile-only").read_text())["facts"]:
        assert any(getattr(facts, area) != getattr(Facts(), area) for facts in snapshots), area


def test_the_journals_hold_every_kind_of_entry():
    entries = [entry for name in RUNS for entry in entries_of(json.loads(stored_journal(name)))]
    assert {entry["kind"] for entry in entries} == {"file", "link", "folder", "command", "packages", "variable"}
    assert {entry["step"]["manager"] for entry in entries if entry["kind"] == "packages"} == {"apt", "pip"}


@pytest.mark.parametrize("name", VERDICTS)
def test_a_snapshot_replays_to_the_released_verdict(name):
    released = VERDICTS[name]
    result = cudadoctor("check", "--json", "--from", snapshot_path(name))
    report = json.loads(result.stdout)
    assert [[found["rule"], found["severity"]] for found in report["findings"]] == released["findings"]
    assert report["can"] == released["can"] | CORRECTED_ABILITIES.get(name, {})
    assert (report["status"], result.returncode) == (released["status"], released["exit"])


def list_history(home, journal_text):
    (home / JOURNAL).parent.mkdir(parents=True, exist_ok=True)
    (home / JOURNAL).write_text(journal_text)
    return cudadoctor("undo", "--list", env={"HOME": str(home)})


@pytest.mark.parametrize("name", RUNS)
def test_a_journal_is_listed(name, tmp_path):
    result = list_history(tmp_path, stored_journal(name))
    number, _date, _time, state, title = result.stdout.strip().split(maxsplit=4)
    assert (result.returncode, number, state, title) == (0, "1", RUNS[name].state, RUNS[name].title)


def as_the_run_left_it(name):
    """A script that lists the machine in /tmp/before and /tmp/after, and leaves it as it was after the run."""
    folder = STORED / "journals" / name
    return f"""{AS_DEV}
        files() {{ python3 -IB {STORED}/files.py "$@"; }}
        state() {{ files list; ldconfig -p | sed -n /cuda/p | jq -Rsc .; }}
        dev mkdir -p "$(dirname {JOURNAL})"
        for moment in before after; do
            files lay {folder}/files.json $moment
            ldconfig -X 2>/dev/null
            state > /tmp/$moment
        done
        install -o dev -g dev -m 600 {folder}/000001.json {JOURNAL}
    """


class State(NamedTuple):
    files: dict
    loader_cache: str


def states_in(output):
    values = [json.loads(line) for line in output.splitlines()]
    return [State(files, cache) for files, cache in zip(values[::2], values[1::2])]


@pytest.mark.lab
@pytest.mark.parametrize("name", RUNS)
def test_a_journal_is_undone_to_the_exact_earlier_state(name):
    script = f"""{as_the_run_left_it(name)}
        dev cudadoctor undo --yes --driver | tee /tmp/said >&2
        grep -q '^Taken back[.]' /tmp/said
        if dev cudadoctor undo --list | grep -E ' (applied|interrupted) ' >&2; then false; fi
        cat /tmp/before /tmp/after; state
    """
    before, after, undone = states_in(in_lab(RUNS[name].machine, script, root=True))
    undone.files.pop(LEFT_BY_SIMULATED_APT, None)
    assert after != before
    assert undone == before


@pytest.mark.parametrize("damage", ["a wrong type", "an unknown kind", "a lost field"])
@pytest.mark.parametrize("name", RUNS)
def test_a_damaged_entry_is_bad_input_and_names_the_file(name, damage, tmp_path):
    journal = json.loads(stored_journal(name))
    entry = entries_of(journal)[0]
    if damage == "a wrong type":
        entry["root"] = "yes"
    elif damage == "an unknown kind":
        entry["kind"] = "hardlink"
    else:
        for subject in "path", "name", "argv", "step":
            entry.pop(subject, None)
    result = list_history(tmp_path, json.dumps(journal))
    assert result.returncode == 2
    assert f"{tmp_path / JOURNAL} is damaged" in result.stderr


@pytest.mark.lab
def test_nothing_is_undone_from_a_journal_with_one_damaged_entry():
    script = f"""{as_the_run_left_it("start-up-files")}
        jq '.entries[0].after = 5' {JOURNAL} > /tmp/damaged; cat /tmp/damaged > {JOURNAL}
        status=0; dev cudadoctor undo --yes 2> /tmp/said || status=$?
        test $status = 2
        grep -qF '/home/dev/{JOURNAL} is damaged' /tmp/said
        cat /tmp/after; state
    """
    after, now = states_in(in_lab(RUNS["start-up-files"].machine, script, root=True))
    assert now == after
