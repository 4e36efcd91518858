"""A framework is two files: its module in the probe, and its section of the table."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from python_support import torch, venv, wheel, write

from cudadoctor.compat.frameworks import framework_names, traits_named
from cudadoctor.probes.python import frameworks

from support import ROOT

MODULE = '''
from cudadoctor.compat.frameworks import site_of
from cudadoctor.facts.python import Framework
from cudadoctor.probes.python.descriptor import Descriptor
from cudadoctor.probes.python.metadata import cuda_tag

TRIAL = """
import warpdrive

def square(matrix):
    return [warpdrive.square(matrix)]
"""


def read(host, python):
    package = python.packages.get("warpdrive")
    if not package:
        return None
    number = package.version.partition("+")[0]
    return Framework("warpdrive", number, "CPU", cuda_tag(package.version), site_of(package), package.name)


DESCRIPTOR = Descriptor(read, TRIAL)
'''
SECTION = """
[framework.warpdrive]
title = "WarpDrive"
builds = [{ cuda = 12, install = "warpdrive[cuda12]=={version}", since = "1.0" }]
"""
SAVE_SNAPSHOT = """
import sys
from cudadoctor.probes.trials import with_trials
from cudadoctor.snapshots.storage import saved
from python_support import probed
from support import machine
from cudadoctor.facts.toolchain import Toolchain

facts = with_trials(machine(toolchain=Toolchain(), python=probed(sys.argv[1])), {}, 5)
print(saved(facts._replace(trials=tuple(trial for trial in facts.trials if trial.name != "ptx"))))
"""
PROBE = """
import sys
from cudadoctor.facts.driver import Loader
from cudadoctor.host.machine import Host
from cudadoctor.probes import python
from cudadoctor.support.tables import table

python.probe(Host({}), sys.argv[1], Loader)
print(table.cache_info().currsize, *sys.modules)
"""
JUDGE = """
import sys
from test_python_rules import built, having, judge

found = judge(having(built("torch", "2.9.1", (13, 0)), built("jax", "0.7.2", (13,)), sm=[61, 86]))
print(len(found), *(name for name in sys.modules if name.startswith("cudadoctor.recipes.python")))
"""


def run_python(*arguments, source=ROOT):
    """In a process of its own, which takes cudadoctor from the source tree that is given."""
    path = os.pathsep.join(map(str, [source, ROOT / "tests", ROOT / "tests/lab"]))
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, cwd=source, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert result.returncode in (0, 1) and not result.stderr, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """A copy of the source tree that knows a made-up framework."""
    tree = tmp_path_factory.mktemp("source")
    for name in ("cudadoctor", "rules"):
        shutil.copytree(ROOT / name, tree / name, ignore=shutil.ignore_patterns("__pycache__"))
    write(tree / "cudadoctor/probes/python/frameworks/warpdrive.py", MODULE)
    with (tree / "rules/tables/frameworks.toml").open("a") as table:
        table.write(SECTION)
    return tree


def snapshot_with(tree, folder, number):
    """Of a healthy workstation that has that version of the made-up framework, which computes nonsense."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
    (site,) = (folder / "env/lib").glob("*/site-packages")
    wheel(site, "pip", "25.0")
    wheel(site, "warpdrive", number, files={"warpdrive/__init__.py": "def square(matrix): return matrix"})
    return write(folder / "snapshot.json", run_python("-c", SAVE_SNAPSHOT, folder / "env", source=tree))


def test_a_new_framework_is_reported_and_repaired(extended, tmp_path):
    snapshot = snapshot_with(extended, tmp_path, "1.2.0")
    report = json.loads(run_python("-m", "cudadoctor", "check", "--json", "--from", snapshot, source=extended))
    (found,) = (one for one in report["findings"] if one["severity"] == "error")
    assert (found["rule"], report["can"]["python"]) == ("python.cpu-build", False)
    assert found["message"].startswith("WarpDrive 1.2.0 is a CPU build")
    plan = run_python("-m", "cudadoctor", "fix", "--json", "--from", snapshot, source=extended)
    assert "Install WarpDrive for CUDA 12." in plan
    assert "pip install 'warpdrive[cuda12]==1.2.0'" in plan


def test_a_new_framework_gets_its_trial(extended, tmp_path):
    snapshot = snapshot_with(extended, tmp_path, "1.2.0+cu126")
    report = json.loads(run_python("-m", "cudadoctor", "check", "--json", "--from", snapshot, source=extended))
    (found,) = (one for one in report["findings"] if one["severity"] == "error")
    assert found["message"] == "WarpDrive 1.2.0 failed to compute on the GPU."
    assert found["evidence"] == ["GPU 0 computed a wrong result"]


def test_each_module_has_a_section_and_each_section_a_module():
    assert sorted(framework_names()) == frameworks.module_names()


@pytest.mark.parametrize("name", frameworks.module_names())
def test_a_module_and_its_section_agree(name):
    trial = compile(frameworks.descriptor_of(name).trial, name, "exec")
    assert "square" in trial.co_names
    assert traits_named(name).replaces == getattr(getattr(frameworks, name), "DISTRIBUTIONS", "")


def probe_in_new_process(environment):
    tables, *modules = run_python("-c", PROBE, environment).split()
    prefix = f"{frameworks.__name__}."
    return int(tables), set(modules), {name.removeprefix(prefix) for name in modules if name.startswith(prefix)}


@pytest.mark.parametrize(("package", "imported"), [("numpy", set()), ("tensorflow-datasets", {"tensorflow"})])
def test_without_a_framework_no_table_is_parsed(tmp_path, package, imported):
    wheel(venv(tmp_path / "env"), package, "2.0.0")
    _, modules, descriptors = probe_in_new_process(tmp_path / "env")
    assert not modules & {"tomllib", "tomli"}
    assert descriptors == imported


def test_the_probe_that_finds_a_framework_loads_the_table(tmp_path):
    torch(venv(tmp_path / "env"), "2.7.1+cpu", None)
    tables, _, descriptors = probe_in_new_process(tmp_path / "env")
    assert (tables, descriptors) == (1, {"torch"})


def test_judging_imports_no_recipe():
    assert run_python("-c", JUDGE).split() == ["2"]
