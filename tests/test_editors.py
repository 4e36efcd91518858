"""Editor settings: what is there survives, what is stale is renewed, and a second run changes nothing."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cudadoctor.changes.editors import clangd, eclipse, vscode
from cudadoctor.compat.targets import Target
from cudadoctor.errors import BadInput
from cudadoctor.host.machine import Host
from cudadoctor.recipes.flags import Build
from cudadoctor.steps import WriteFile
from cudadoctor.support.jsonc import Document, Malformed

from support import GCC, TOOLKIT, cudadoctor, in_lab

SCALARS = st.none() | st.booleans() | st.integers() | st.text('a"\\/*,]} \n编', max_size=4)
NAMES = st.text('ab"/', max_size=2)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3))
GAPS = st.sampled_from(["", " ", "\n  ", "\r\n\t", "/* ¶ ,] */", ' // ¶ "\n', "/* ¶\n*/"])


def spelled(value, draw):
    """As a person might write it."""
    if not isinstance(value, (list, dict)):
        return draw(GAPS) + json.dumps(value) + draw(GAPS)
    if isinstance(value, list):
        ends, parts = "[]", [spelled(item, draw) for item in value]
    else:
        ends, parts = "{}", [f"{spelled(key, draw)}:{spelled(item, draw)}" for key, item in value.items()]
    members = ",".join(parts)
    if parts and draw(st.booleans()):
        members += ","
    return f"{ends[0]}{members}{draw(GAPS)}{ends[1]}"


@given(st.dictionaries(NAMES, VALUES, max_size=3), st.lists(SCALARS, min_size=1, max_size=3), VALUES, st.data())
def test_an_edit_changes_only_what_it_names(others, items, new, data):
    text = spelled({**others, "list": items, "empty": {}}, data.draw)
    document, index = Document(text), data.draw(st.integers(0, len(items) - 1))
    document.remove("list", index)
    document.put(("list", len(items) - 1), new)
    document.put(("empty", "deep", 0), new)
    document.put(("added",), new)
    kept = items[:index] + items[index + 1 :]
    assert Document(document.text).get() == {**others, "list": [*kept, new], "empty": {"deep": [new]}, "added": new}
    assert document.text.count("¶") == text.count("¶")


@given(st.text('{}[]:,"a1/* \n\\', max_size=14))
def test_any_text_is_read_or_refused(text):
    try:
        assert isinstance(Document(text).get(), dict)
    except Malformed as problem:
        assert "line" in str(problem)


@pytest.fixture
def run(tmp_path):
    """Apply an editor's plan for a toolkit in a temporary folder. Returns the names of the files written."""

    def apply(editor, release="12.6", target=86, compiler=GCC):
        root = tmp_path / f"工具 & co/cuda-{release}"
        for name in ("include/cuda_runtime.h", "include/device_launch_parameters.h", "bin/nvcc", "bin/cuda-gdb"):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).touch()
        toolkit = TOOLKIT._replace(root=str(root), include=f"{root}/include")
        others = tuple(str(other) for other in root.parent.iterdir() if other != root)
        build = Build(toolkit, f"{root}/bin/nvcc", (Target(target),), compiler, others=others)
        with Host({"HOME": str(tmp_path), "PATH": "/usr/bin"}, cwd=str(tmp_path)) as host:
            steps = [step for fix in editor.plan(build, host) for step in fix.steps if isinstance(step, WriteFile)]
        for step in steps:
            Path(step.path).parent.mkdir(parents=True, exist_ok=True)
            Path(step.path).write_bytes(step.content.encode())
        return [Path(step.path).name for step in steps]

    (tmp_path / ".vscode").mkdir()
    return apply


def read(path):
    return Document(path.read_bytes().decode())


def test_vscode_keeps_what_is_there(run, tmp_path):
    path = tmp_path / ".vscode/c_cpp_properties.json"
    before = (
        '\ufeff// 我的\n{\n\t"configurations": [\n\t\t{"name": "Win32", "includePath": ["C:/CUDA/v11.8/include"]},\n'
        '\t\t{\n\t\t\t"name": "Linux",\n\t\t\t"includePath": [\n\t\t\t\t"/nowhere/cuda-10.2/include", // old\n'
        '\t\t\t\t"/nowhere/cuda/generated",\n\t\t\t],\n\t\t\t"compilerPath": "/usr/bin/gcc" /* mine */\n\t\t},\n\t],\n}'
    )
    path.write_bytes(before.replace("\n", "\r\n").encode())
    assert len(run(vscode)) == 5
    after = read(path)
    windows, linux = after.get("configurations")
    assert windows == Document(before).get("configurations", 0)
    assert linux["includePath"] == [f"{tmp_path}/工具 & co/cuda-12.6/include", "/nowhere/cuda/generated"]
    assert after.text.startswith("\ufeff// 我的\r\n")
    assert '/include", // old\r\n' in after.text
    assert '"/usr/bin/gcc", /* mine */\r\n\t\t\t"forcedInclude": [\r\n\t\t\t\t"' in after.text
    assert "\n" not in after.text.replace("\r\n", "")
    assert run(vscode) == []


@pytest.mark.parametrize("removed", [False, True])
def test_vscode_follows_a_new_toolkit_and_gpu_and_keeps_the_user_s_flags(run, tmp_path, removed):
    run(vscode, "11.8", 75)
    tasks = tmp_path / ".vscode/tasks.json"
    tasks.write_bytes(tasks.read_bytes().replace(b'"-G",', b'"-G", "-lcublas",'))
    if removed:
        shutil.rmtree(tmp_path / "工具 & co")
    assert run(vscode) == ["c_cpp_properties.json", "tasks.json", "launch.json"]
    assert not any("11.8" in read(path).text for path in (tmp_path / ".vscode").iterdir())
    assert read(tasks).get("tasks", 0, "args")[:4] == ["-arch=sm_86", "-g", "-G", "-lcublas"]


def test_a_list_shared_between_machines_is_left_alone(run, tmp_path):
    shared = ["/nowhere/cuda/include", f"{tmp_path}/cuda/include"]
    (tmp_path / "cuda").symlink_to("工具 & co/cuda-12.6")
    path = tmp_path / ".vscode/c_cpp_properties.json"
    path.write_text(json.dumps({"configurations": [{"name": "Linux", "includePath": shared}]}))
    run(vscode)
    assert read(path).get("configurations", 0, "includePath") == shared


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (b'{\n"tasks": [1 2]}', "line 2"),
        (b"[]", "line 1"),
        (b"{} /* open", "line 1"),
        (b'{"tasks": {}}', '"tasks" is not a list'),
        ("{}".encode("utf-16"), "not UTF-8"),
        (b'{"a":' + b"[" * 5000, "line 1"),
        (b" " * 300_000, "256 KB"),
    ],
    ids=range(7),
)
def test_a_file_that_cannot_be_understood_is_refused(run, tmp_path, content, says):
    (tmp_path / ".vscode/tasks.json").write_bytes(content)
    with pytest.raises(BadInput, match=says):
        run(vscode)


@pytest.mark.parametrize(
    "before", ["", "# only this", "\ufeffCompileFlags:\r\n  Add: [-DX] # 我的\r\n", "Index: {}\n---\n"]
)
def test_clangd_adds_its_own_part_and_later_replaces_only_that(run, tmp_path, before):
    path = tmp_path / ".clangd"
    path.write_bytes(before.encode())
    run(clangd, "11.8")
    path.write_bytes(path.read_bytes() + b"---\nHover: {}\n")
    assert run(clangd) == [".clangd"]
    after = path.read_bytes().decode()
    assert after.startswith(before)
    assert after.endswith("---\nHover: {}\n")
    assert ("11.8" in after, after.count("--cuda-path="), after.count("---")) == (False, 1, 2 + (":" in before))
    assert run(clangd) == []


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_eclipse_gets_the_compiler_s_real_folders(run, tmp_path):
    compiler = GCC._replace(path=shutil.which("g++"))
    run(eclipse, compiler=compiler)
    languages = ElementTree.parse(tmp_path / eclipse.FILE).iter("language")
    folders = {language.get("name"): [Path(entry.text) for entry in language] for language in languages}
    for header in ("cuda_runtime.h", "vector", "stddef.h", "stdio.h"):
        assert any((folder / header).exists() for folder in folders["C++ Source File"]), header
    assert not any((folder / "vector").exists() for folder in folders["C Source File"])
    assert run(eclipse, compiler=compiler) == []


@pytest.mark.lab
def test_a_named_config_takes_the_place_of_the_nearest_one():
    script = """
        mkdir -p /tmp/cutlass/include/cutlass; touch /tmp/cutlass/include/cutlass/cutlass.h
        export CUTLASS_PATH=/tmp/cutlass
        echo 'need = ["cutlass"]' > team.toml
        cudadoctor editor clangd --json; printf '\\0'; cudadoctor editor clangd --json --config team.toml
    """
    plain, configured = in_lab("healthy", script).split("\0")
    assert "/tmp/cutlass/include" not in plain
    assert "/tmp/cutlass/include" in configured


def test_a_config_that_is_not_there_is_bad_input(tmp_path):
    result = cudadoctor("editor", "vscode", "--config", "absent.toml", cwd=tmp_path)
    assert result.returncode == 2
    assert "absent.toml" in result.stderr
