"""cudadoctor.toml: finding it, reading it, and holding a machine to it."""

import codecs
import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cudadoctor.engine.loading import load_rules
from cudadoctor.engine.verdict import diagnose
from cudadoctor.errors import BadInput
from cudadoctor.facts.driver import Cuda, Gpu, Hardware, Kernel, Loader
from cudadoctor.facts.toolchain import Toolchain
from cudadoctor.facts.wants import Wants, within
from cudadoctor.host.machine import Host
from cudadoctor.probes.config import project_wants
from cudadoctor.probes.config_keys import parse

from support import LIBCUDA, TOOLKIT, cudadoctor, in_lab, judge, machine, shown

NEEDS = """\
# 我们的需求
need = ["build", "run"]
toolkit = ">= 12.4, < 13"
driver = ">=550"
capability = 8.0
gpus = 2
memory = "24 GiB"
ignore = ["nsight.java"]
"""
WANTS = Wants(("build", "run"), ("nsight.java",), "", ">=12.4,<13", ">=550", 80, 2, 24 << 30)
NO_GPU = {"hardware": Hardware(), "cuda": Cuda(), "kernel": Kernel(), "loader": Loader()}


def found_from(folder):
    return project_wants(Host(cwd=str(folder)), load_rules)


def stated(text, name="cudadoctor.toml"):
    return parse(name, text, load_rules)


@pytest.mark.parametrize(
    "saved",
    [
        NEEDS.encode(),
        NEEDS.replace("\n", "\r\n").encode("utf-8-sig"),
        NEEDS.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + NEEDS.encode("utf-16-be"),
        NEEDS.encode("gbk"),
        NEEDS.replace(" ", "\xa0").encode(),
        NEEDS.rstrip().replace("build", "Build").encode(),
        f"[tool.cudadoctor]\n{NEEDS}".encode(),
    ],
)
def test_the_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "cudadoctor.toml").write_bytes(saved)
    assert found_from(tmp_path) == WANTS._replace(file=str(tmp_path / "cudadoctor.toml"))


def test_the_nearest_file_that_speaks_to_us_counts(tmp_path):
    (tmp_path / "a/b/c").mkdir(parents=True)
    (tmp_path / "cudadoctor.toml").write_text("gpus = 1")
    (tmp_path / "a/pyproject.toml").write_text("[tool.cudadoctor]\ngpus = 2")
    (tmp_path / "a/b/pyproject.toml").write_text('[project]\ndependencies = ["cudadoctor"]')
    (tmp_path / "a/b/c/pyproject.toml").write_text('dependencies = ["cudadoctor", and it is broken')
    assert found_from(tmp_path / "a/b/c").gpus == 2
    (tmp_path / "a/cudadoctor.toml").write_text("")
    assert found_from(tmp_path / "a/b/c") == Wants(file=str(tmp_path / "a/cudadoctor.toml"))


def test_a_folder_without_the_file_costs_no_parser(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[project]\nname = 'other'")
    program = (
        "import sys; from cudadoctor.host.machine import Host; from cudadoctor.probes.config import project_wants\n"
        "print(project_wants(Host(), list).file, *{'tomllib', 'tomli', 'packaging'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "\n"


@pytest.mark.parametrize(
    ("line", "field", "value"),
    [
        ("toolkit = 12", "toolkit", "==12"),
        ("toolkit = 12.10", "toolkit", "==12.10"),
        ('toolkit = "12.*"', "toolkit", "==12.*"),
        ('driver = ">=535.104.05"', "driver", ">=535.104.05"),
        ('capability = "sm_120"', "capability", 120),
        ("capability = 12", "capability", 120),
        ("capability = 75", "capability", 75),
        ("memory = 16", "memory", 16 * 10**9),
        ('memory = "8192MiB"', "memory", 8 << 30),
        ('need = "build, run"', "need", ("build", "run")),
        ('ignore = ["site.not-loaded-now"]', "ignore", ("site.not-loaded-now",)),
    ],
)
def test_values_as_people_write_them(line, field, value):
    assert getattr(stated(line), field) == value


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('# toolkti = 1\n\ntoolkti = "12"', "line 3: there is no key named 'toolkti'. Did you mean toolkit?"),
        ('need = [\n "run",\n "biuld",\n]', "line 3: need: there is no ability named 'biuld'. Did you mean build?"),
        ('ignore = ["nsight.jav"]', "Did you mean nsight.java?"),
        ('gpus = 1\ntoolkit = "=>12"', "line 2: toolkit: '=>12' is no range"),
        ('toolkit = ">=12.4.1"', "is no range of releases"),
        ('toolkit = ""', "is no range"),
        ("gpus = true", "no whole number"),
        ("gpus = -1", "no whole number"),
        ("memory = 16000", "no amount of memory"),
        ('capability = "ampere"', "no compute capability"),
        ("need = 1", "list of names"),
        ("toolkit = \u201c12\u201d", "straight quotes"),
        ("gpus = 1\ngpus = 2", "line 2"),
        ("a = " + "[" * 5000, "not valid TOML"),
        *((f'{key} = "x"', f"no key named '{key}'") for key in ("rules", "mirror", "command", "python", "file")),
    ],
)
def test_a_mistake_gets_its_place_and_the_nearest_name(text, complaint):
    with pytest.raises(BadInput, match=r"^cudadoctor\.toml") as raised:
        stated(text)
    assert complaint in str(raised.value)


def test_the_place_in_a_pyproject_is_in_our_table():
    with pytest.raises(BadInput, match="line 5: gpus"):
        stated("[tool.other]\ngpus = 1\n\n[tool.cudadoctor]\ngpus = 'many'", "pyproject.toml")


@given(
    st.sampled_from(Wants._fields),
    st.recursive(st.text("0123456789.,*<>=!~ sm_GiB", max_size=9) | st.integers() | st.booleans(), st.lists),
)
def test_any_value_is_understood_or_refused(key, value):
    try:
        wants = stated(f"{key} = {json.dumps(value)}")
    except BadInput as refusal:
        assert "line 1" in str(refusal)
    else:
        assert "check.unknown" not in judge(machine(wants=wants))


def test_a_bad_file_is_status_2(tmp_path):
    (tmp_path / "cudadoctor.toml").write_text("#" * (2 << 20))
    result = cudadoctor("check", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "") and "larger than 1 MB" in result.stderr


@pytest.mark.parametrize(
    ("specifiers", "inside", "outside"),
    [
        ("==12", (12, 6), (13, 0)),
        ("<=12", (12, 9), (13, 0)),
        (">12", (13, 0), (12, 9)),
        ("~=12.4", (12, 10), (12, 3)),
        (">=12.4,!=12.5,<13", (12, 4), (12, 5)),
        (">=535.104.05", (535, 104, 5), (535, 86, 10)),
        (">=550", (550, 54, 14), ()),
    ],
)
def test_ranges(specifiers, inside, outside):
    assert within(specifiers, inside) and not within(specifiers, outside)


def test_a_branch_is_allowed_when_one_of_its_drivers_is():
    assert [Wants(driver=">=550.54.14,<570").allows_driver(n) for n in (535, 550, 565, 570)] == [0, 1, 1, 0]
    assert Wants(driver="==550.54.14").allows_driver(550) and Wants().allows_driver(470)


def test_an_unmet_toolkit_range_selects_an_installed_one():
    other = TOOLKIT._replace(root="/opt/cuda-12.2", version=(12, 2, 140), on_path=False)
    facts = machine(toolchain={"toolkits": (TOOLKIT, other)}, wants=Wants(toolkit="<12.4"))
    (found,) = judge(facts).values()
    assert (found.rule, found.severity) == ("needs.toolkit", "error")
    assert "/opt/cuda-12.2/bin" in shown(found.fix)[0]
    assert judge(facts._replace(wants=Wants(toolkit="==12.6"))) == {}


def test_an_unmet_toolkit_range_loads_a_module_or_installs_within_it():
    wants = Wants(toolkit="==12.4")
    on_cluster = machine(toolchain=Toolchain(modules=("cuda/12.4.1", "cuda/13.0")), wants=wants)
    assert shown(judge(on_cluster)["needs.toolkit"].fix) == ["Run: module load cuda/12.4.1"]
    assert "12.4" in judge(machine(wants=wants))["needs.toolkit"].fix.summary


@pytest.mark.parametrize(("need", "rule"), [((), "needs.toolkit"), (("build",), "toolkit.missing")])
def test_no_toolkit_at_all_is_one_error(need, rule):
    found = judge(machine(toolchain=Toolchain(), wants=Wants(need, toolkit="==12")))
    assert {name: finding.severity for name, finding in found.items()} == {rule: "error"}


def test_the_driver_range():
    assert judge(machine(wants=Wants(driver=">=570")))["needs.driver"].severity == "error"
    assert judge(machine(wants=Wants(driver=">=560.35.03"))) == {}
    contained = machine(system={"container": "docker"}, wants=Wants(driver=">=570"))
    assert shown(judge(contained)["needs.driver"].fix) == ["Install a driver >=570 on the host system."]
    nameless = machine(kernel=Kernel(), cuda={"library": LIBCUDA._replace(version="")}, wants=Wants(driver=">=550"))
    assert judge(nameless)["needs.driver"].severity == "warning"


@pytest.mark.parametrize(
    ("needs", "met"),
    [
        ("gpus = 2", True),
        ("gpus = 3", False),
        ('capability = 9.0\nmemory = "80 GiB"', True),
        ("gpus = 2\ncapability = 8.0", False),
        ("capability = 10.0", False),
        ('memory = "94 GB"', False),
    ],
)
def test_enough_gpus_must_each_be_good_enough(needs, met):
    gpus = Gpu("Tesla T4", 75, memory=15360 << 20), Gpu("NVIDIA H100 80GB HBM3", 90, memory=81079 << 20)
    assert ("needs.gpu" not in judge(machine(cuda={"gpus": gpus}, wants=stated(needs)))) == met


@pytest.mark.parametrize(
    ("needs", "status"),
    [
        ("gpus = 1", "error"),
        ('need = ["build"]\ngpus = 1', "error"),
        ('need = ["build"]', "ok"),
        ("gpus = 0", "warning"),
    ],
)
def test_a_machine_without_a_gpu_is_held_to_every_stated_limit(needs, status):
    assert diagnose(machine(**NO_GPU, wants=stated(needs)), load_rules()).status == status


@pytest.mark.lab
def test_need_on_the_command_line_takes_the_place_of_the_files():
    assert '"status": "ok"' in in_lab("project-needs-more-gpus", "cudadoctor check --need build --json")


@pytest.mark.lab
def test_one_line_selects_the_projects_toolkit_and_is_safe_to_run_twice():
    script = """
        cudadoctor fix --apply --yes --json > first; cudadoctor fix --apply --yes --json > second
        grep '"changed": true' first; grep '"changed": false' second
        eval "$(cudadoctor env)"; nvcc --version"""
    assert "release 11.8" in in_lab("project-needs-other-toolkit", script)


@pytest.mark.lab
@pytest.mark.real
def test_one_line_goes_from_nothing_to_a_compiled_program():
    script = r"""
        mkdir -p repository/src && cd repository/src
        printf 'need = ["build"]\ntoolkit = "12"\n' > ../cudadoctor.toml
        echo '__global__ void k() {} int main() { k<<<1, 1>>>(); }' > k.cu
        if command -v nvcc; then exit 1; fi
        cudadoctor fix --apply --yes
        cudadoctor fix --apply --yes --json | grep '"changed": false'
        bash -lc 'nvcc k.cu -o k && ./k && nvcc --version && cudadoctor check'"""
    assert "release 12." in in_lab("bare", script, timeout=900)
