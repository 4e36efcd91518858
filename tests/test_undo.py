"""Applying and taking back, on real files in a temporary home."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cudadoctor.changes import journal, lines, shells
from cudadoctor.changes.apply import Worker
from cudadoctor.changes.undo import undo
from cudadoctor.cli.commands.env import assignment
from cudadoctor.errors import BadInput, StepFailed
from cudadoctor.facts.system import System
from cudadoctor.host import files
from cudadoctor.managers import pip
from cudadoctor.steps import EditLine, Link, Packages, Run, SetVariable, WriteFile, fix

from support import DATA, conda, cudadoctor

AWKWARD = st.text("a/ '\"\\$()`*?[]#;!~编", min_size=1, max_size=8)
VARIABLES = st.builds(
    SetVariable, st.just("TEST_PATH"), AWKWARD | st.just("/b"), st.sampled_from(["set", "unset", "prepend", "remove"])
) | st.builds(SetVariable, st.just("TEST_FLAGS"), AWKWARD.map(lambda text: f"-{text}x"), st.just("flag"))
LINES = st.lists(st.sampled_from(["a\n", "b\r\n", "\n", "c\n", "\udcff\n"]), max_size=6).map("".join)


def worker_in(home):
    system = System(home=str(home), programs={"bash": "", "zsh": "", "fish": ""})
    return Worker(journal.Journal(1, "test"), system, False, lambda text: None)


def tree(home):
    paths = [path for path in Path(home).rglob("*") if ".local" not in path.parts]
    return {path: os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes() for path in paths}


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    return tmp_path


@given(
    LINES, st.booleans(), st.lists(VARIABLES | st.tuples(st.sampled_from(["x", "new/y", ".bashrc"]), LINES), max_size=4)
)
def test_undo_restores_every_byte(bashrc, unfinished_line, steps):
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, HOME=home, XDG_STATE_HOME=""):
        files.write(f"{home}/.bashrc", bashrc + "last" * unfinished_line)
        before, worker = tree(home), worker_in(home)
        for step in steps:
            worker.apply(fix("one", step if isinstance(step, SetVariable) else WriteFile(f"{home}/{step[0]}", step[1])))
        assert [note for stored in journal.history() for note in undo(stored)] == []
        assert tree(home) == before


@given(LINES, st.integers(0, 7), st.integers(0, 7))
def test_a_later_line_survives_wherever_it_is(before, ours, theirs):
    def inserted(text, line, at):
        lines = text.splitlines(keepends=True)
        return "".join([*lines[:at], line, *lines[at:]])

    after = inserted(before, "ours\n", ours)
    current = inserted(after, "theirs\n", theirs)
    assert lines.without_change(current, before, after) == current.replace("ours\n", "")


@pytest.mark.parametrize("shell", ["dash", "bash", "zsh", "fish"])
@settings(max_examples=25)
@given(steps=st.lists(VARIABLES, min_size=1, max_size=3))
def test_real_shells_agree_with_the_model(shell, steps):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, HOME=home, XDG_STATE_HOME=""):
        worker = worker_in(home)
        worker.apply(fix("all", *steps))
        start = {"PATH": os.defpath, "HOME": home, "LANG": "C.UTF-8", "TEST_PATH": "/b:/c:/b"}
        path = shells.environment_file(worker.system, "fish" if shell == "fish" else "sh")
        expected = shells.for_new_shell(worker.system, start)
        exports = "\n".join(assignment(shell, name, expected.get(name)) for name in ("TEST_PATH", "TEST_FLAGS"))
        for script in f"{'source' if shell == 'fish' else '.'} {path}", exports:
            printed = subprocess.run(
                [shutil.which(shell), "-c", f"{script}\nenv"], env=start, capture_output=True, text=True
            )
            seen = dict(line.split("=", 1) for line in printed.stdout.splitlines() if line.startswith("TEST_"))
            assert seen == {name: value for name, value in expected.items() if name.startswith("TEST_")}, printed.stderr


def test_a_fix_that_fails_is_taken_back_whole(home):
    before = tree(home)
    with pytest.raises(StepFailed):
        worker_in(home).apply(fix("x", WriteFile(f"{home}/a/b", "text"), Link(f"{home}/l", "a"), Run(("false",))))
    assert tree(home) == before
    assert journal.history() == []


def test_an_edit_of_the_same_line_is_kept_and_reported(home):
    (home / "a.ini").write_bytes(b"one\r\n  two\r\n")
    worker = worker_in(home)
    worker.apply(fix("x", EditLine(f"{home}/a.ini", "two", "-vm\njava")))
    assert (home / "a.ini").read_bytes() == b"one\r\n  -vm\r\njava\r\n"
    (home / "a.ini").write_bytes(b"one\r\n  -vm\r\nmine\r\n")
    assert "edited since" in next(undo(worker.journal))
    assert b"mine" in (home / "a.ini").read_bytes()


def test_a_link_never_replaces_a_real_folder(home):
    (home / "cuda").mkdir()
    with pytest.raises(StepFailed, match="real file or folder"):
        worker_in(home).apply(fix("x", Link(f"{home}/cuda", "elsewhere")))


def test_a_journal_of_format_1_is_undone(home):
    folder = home / ".local/state/cudadoctor"
    folder.mkdir(parents=True)
    (folder / "000001.json").write_text((DATA / "journal-1.json").read_text().replace("/home/dev", str(home)))
    (home / ".bashrc").write_text("old\nnew\n")
    (home / "link").symlink_to("target")
    assert cudadoctor("undo", "--yes").returncode == 0
    assert tree(home) == {home / ".bashrc": b"old\n", home / "undone": b""}


@pytest.mark.parametrize(("text", "complaint"), [(json.dumps({"format": 2}), "newer cudadoctor"), ("{", "damaged")])
def test_an_unusable_journal_is_named(home, text, complaint):
    (home / "journal.json").write_text(text)
    with pytest.raises(BadInput, match=complaint):
        journal.load(f"{home}/journal.json")


def sourced(home, name, env=(), options="-c"):
    """The variables that bash has after reading a start-up file."""
    script = f". {home}/{name}; env -0"
    run = subprocess.run(
        ["bash", options, script], env={"PATH": os.defpath, **dict(env)}, capture_output=True, text=True
    )
    assert not run.stderr
    return dict(item.split("=", 1) for item in run.stdout.split("\0") if item)


@pytest.mark.parametrize(
    "text",
    [
        "A=1\nreturn 0\nTEST=never\n",
        "exec env -0  # hands over\n",
        "export A=b \\\n",
        "f() {\nreturn\n}\nTEST=old\n",
        "if false; then\nexec zsh\nfi\nTEST=old",
        "exec 3>&1\nTEST=old\n",
        "set -eua\n",
    ],
)
def test_the_line_stands_where_it_is_run(home, text):
    (home / ".bashrc").write_text(text)
    worker = worker_in(home)
    for _ in range(2):
        worker.apply(fix("x", SetVariable("TEST", "new")))
    env = sourced(home, ".bashrc")
    assert (env["TEST"], len(worker.journal.fixes)) == ("new", 1)
    assert not [name for name in env if "cudadoctor" in name]
    assert list(undo(worker.journal)) == []
    assert (home / ".bashrc").read_text() == text


def test_what_was_deleted_is_no_longer_named(home):
    (home / "g++").touch()
    steps = SetVariable("TEST", f"{home}/g++"), SetVariable("TEST_FLAGS", f"-ccbin {home}/g++", "flag")
    worker_in(home).apply(fix("x", *steps))
    assert sourced(home, ".bashrc").keys() >= {"TEST", "TEST_FLAGS"}
    (home / "g++").unlink()
    assert not sourced(home, ".bashrc").keys() & {"TEST", "TEST_FLAGS"}


def test_a_jobs_gpus_stay_as_the_scheduler_gave_them(home):
    worker_in(home).apply(fix("x", SetVariable("CUDA_VISIBLE_DEVICES", "1", "unset")))
    assert "CUDA_VISIBLE_DEVICES" not in sourced(home, ".profile", {"CUDA_VISIBLE_DEVICES": "1"})
    assert "CUDA_VISIBLE_DEVICES" in sourced(home, ".profile", {"CUDA_VISIBLE_DEVICES": "1", "SLURM_JOB_ID": "7"})


def test_one_toolkits_headers_do_not_outlive_its_place_on_path(home):
    for folder in "old/bin", "old/include", "new/bin":
        (home / folder).mkdir(parents=True)
    worker, old = worker_in(home), SetVariable("PATH", f"{home}/old/bin", "prepend")
    worker.apply(fix("x", SetVariable("NVCC_APPEND_FLAGS", f"-isystem {home}/old/include", "flag"), old))
    earlier, env = shells.in_force(worker.system), sourced(home, ".bashrc")
    assert "-isystem" in env["NVCC_APPEND_FLAGS"]
    worker.apply(fix("x", old._replace(value=f"{home}/new/bin")))
    assert "NVCC_APPEND_FLAGS" not in sourced(home, ".bashrc")
    assert not shells.for_new_shell(worker.system, env, earlier)["NVCC_APPEND_FLAGS"]


def test_a_hard_link_stays_one(home):
    (home / "kept").write_text("# a long first line\n")
    os.link(home / "kept", home / ".bashrc")
    worker = worker_in(home)
    worker.apply(fix("x", SetVariable("TEST", "new")))
    assert sourced(home, "kept")["TEST"] == "new"
    list(undo(worker.journal))
    assert (home / ".bashrc").samefile(home / "kept") and (home / "kept").read_text() == "# a long first line\n"


@pytest.fixture
def torch(home, monkeypatch):
    """Real pip in a real environment, with indexes on disk. Installs a version and returns the worker that did."""
    for index, version in ("default", "2.5.1"), ("cpu", "2.5.1+cpu"), ("cu124", "2.5.1+cu124"):
        (folder := home / index / "torch").mkdir(parents=True)
        (folder / "index.html").write_text(f'<a href="torch-{version}-py3-none-any.whl">wheel</a>')
        with zipfile.ZipFile(folder / f"torch-{version}-py3-none-any.whl", "w") as wheel:
            info = f"torch-{version}.dist-info"
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", f"file://{home}/default")
    monkeypatch.setattr(pip, "table", lambda name: {"index": f"file://{home}/"})
    if subprocess.run([sys.executable, "-m", "venv", home / "v"]).returncode:
        pytest.skip("this Python has no ensurepip")

    def install(version):
        index = pip.index_of("torch", version)
        worker = worker_in(home)
        worker.apply(fix("x", Packages("pip", (f"torch=={version}",), program=f"{home}/v/bin/python", options=index)))
        return worker

    return install


def torch_in(home):
    return [path.name for path in home.glob("v/lib/*/site-packages/torch-*")]


@pytest.mark.parametrize("old", ["2.5.1+cpu", "2.5.1"])
def test_the_very_build_of_torch_is_put_back(home, torch, old):
    torch(old)
    assert list(undo(torch("2.5.1+cu124").journal)) == []
    assert torch_in(home) == [f"torch-{old}.dist-info"]


def test_a_package_that_was_changed_since_or_cannot_be_had_stays(home, torch):
    torch("2.5.1")
    first, second = torch("2.5.1+cpu"), torch("2.5.1+cu124")
    assert "torch changed since" in next(undo(first.journal))
    shutil.rmtree(home / "cpu")
    assert "To put the old ones back, run" in next(undo(second.journal))
    assert torch_in(home) == ["torch-2.5.1+cu124.dist-info"]


@pytest.mark.real
@pytest.mark.parametrize("client", ["micromamba", "conda"])
def test_a_change_to_a_conda_environment_is_taken_back(home, client):
    program = shutil.which(client) if client == "micromamba" else f"{conda('conda', 'conda')}/bin/conda"
    channel, prefix = ("--override-channels", "-c", "conda-forge"), home / "env"
    subprocess.run([program, "create", "-qyp", prefix, *channel, "zlib=1.2.13"], check=True)
    before, worker = sorted(prefix.glob("conda-meta/*.json")), worker_in(home)
    change = Packages("conda", ("zlib=1.3", "bzip2"), program=program, options=channel, environment=str(prefix))
    worker.apply(fix("x", change))
    assert (prefix / "bin/bzip2").exists()
    assert list(undo(worker.journal)) == []
    assert sorted(prefix.glob("conda-meta/*.json")) == before
    assert [path.name for path in prefix.glob("lib/libz.so.1.*")] == ["libz.so.1.2.13"]
