"""Whose cudadoctor.toml counts, and --config."""

import json

import pytest

from cudadoctor.snapshots.storage import saved

from support import WORKSTATION, cudadoctor, findings, in_lab, machine

SET_UP = """
groupadd team; useradd -G team ann; usermod -aG team dev
mkdir -p /srv/project/src; echo 'gpus = 9' > /srv/project/cudadoctor.toml; chown -R ann:ann /srv/project
cd /srv/project/src
dev() { setpriv --reuid dev --regid dev --init-groups env HOME=/home/dev USER=dev "$@"; }
"""
READ = {"needs.gpu": "error"}
NOT_READ = {"needs.foreign-file": "warning"}


@pytest.mark.lab
@pytest.mark.parametrize(
    ("arrangement", "who", "expected"),
    [
        (":", "", NOT_READ),
        (":", "dev", NOT_READ),
        ("chown dev ../cudadoctor.toml", "dev", READ),
        ("chown root ../cudadoctor.toml", "dev", READ),
        (":", "SUDO_UID=$(id -u ann) SUDO_COMMAND=/bin/bash", READ),
        ("chgrp team ..; chmod 2775 ..", "dev", READ),
        ("chgrp team ..; chmod 2775 ..", "", NOT_READ),
        ("chgrp team ..; chmod 1775 ..", "dev", NOT_READ),
        ("chgrp team ..; chmod 777 ..", "dev", NOT_READ),
        ("chgrp root ..", "", NOT_READ),
        ("touch /.dockerenv", "", READ),
        ("touch /.dockerenv; chown root ..", "", READ),
        ("chown root ..", "", NOT_READ),
        ("mkdir /.singularity.d", "", NOT_READ),
        (
            "mv ../cudadoctor.toml /etc/x.toml; chown root /etc/x.toml; ln -s /etc/x.toml ../cudadoctor.toml;"
            "chown -h ann ../cudadoctor.toml",
            "",
            NOT_READ,
        ),
        ("mv ../cudadoctor.toml ../x.toml; ln -s x.toml ../cudadoctor.toml", "", NOT_READ),
        ("sed '1i [tool.cudadoctor]' -i ../cudadoctor.toml; mv ../cudadoctor.toml ../pyproject.toml", "", NOT_READ),
        ("mv ../cudadoctor.toml ../pyproject.toml; echo 'needs = \"cudadoctor\"' >> ../pyproject.toml", "", {}),
    ],
)
def test_whose_file_counts(arrangement, who, expected):
    assert (
        findings(in_lab("healthy", f"{SET_UP}{arrangement}\n{who} cudadoctor check --json || :", root=True)) == expected
    )


@pytest.mark.lab
@pytest.mark.parametrize("plant", ["echo 'gpus = 9' >", "echo 'not toml' >", "mkfifo", "mkdir"])
@pytest.mark.parametrize("place", [":", "touch /.dockerenv"])
def test_what_a_stranger_leaves_in_tmp_changes_nothing(plant, place):
    script = f"""
        {place}; {plant} /tmp/cudadoctor.toml; chown nobody /tmp/cudadoctor.toml; mkdir /tmp/job; cd /tmp/job
        mkdir /tmp/.git; echo 'set(CMAKE_CUDA_COMPILER /gone/nvcc)' > /tmp/CMakeLists.txt; chown nobody /tmp/.git
        cudadoctor check --strict --json
    """
    report = json.loads(in_lab("healthy", script, root=True))
    assert [(found["rule"], found["severity"]) for found in report["findings"]] == [("needs.foreign-file", "info")]
    assert report["findings"][0]["fix"]["summary"].endswith("--config /tmp/cudadoctor.toml")


@pytest.mark.lab
def test_config_reads_any_file_and_no_other():
    script = f"{SET_UP}echo 'driver = \">=900\"' > cudadoctor.toml\ncudadoctor --json --config ../cudadoctor.toml || :"
    assert findings(in_lab("healthy", script, root=True)) == READ


def test_config_takes_the_place_of_a_snapshots_needs(tmp_path):
    (tmp_path / "s.json").write_text(saved(WORKSTATION))
    (tmp_path / "Our needs.txt").write_bytes(b"\xef\xbb\xbfgpus = 2\r\n")
    options = ("--json", "--config", tmp_path / "Our needs.txt")
    assert findings(cudadoctor("check", "--from", tmp_path / "s.json", *options).stdout) == READ
    assert json.loads(cudadoctor("compare", tmp_path / "s.json", *options).stdout)["findings"] == {"needs.gpu": 1}


@pytest.mark.parametrize(
    ("name", "said"),
    [("absent.toml", "no such file"), ("pyproject.toml", "no [tool.cudadoctor]"), (".", "regular file")],
)
def test_a_config_that_cannot_be_used_is_status_2(tmp_path, name, said):
    (tmp_path / "pyproject.toml").write_text("[project]")
    result = cudadoctor("check", "--config", name, cwd=tmp_path)
    assert result.returncode == 2 and said in result.stderr


@pytest.mark.lab
def test_a_strangers_build_files_in_tmp_are_no_project():
    script = """
        cd /tmp; echo 'set(CMAKE_CUDA_COMPILER /gone/nvcc)' > CMakeLists.txt
        echo 'CMAKE_CUDA_COMPILER:FILEPATH=/gone/nvcc' > CMakeCache.txt
        cudadoctor check --need build >&2 && exit 1
        chown nobody CMakeLists.txt CMakeCache.txt; cudadoctor check --strict --json
    """
    assert findings(in_lab("healthy", script, root=True)) == {}


@pytest.mark.lab
@pytest.mark.parametrize("command", ["install", "flags", "env", "editor clangd"])
def test_a_command_that_shows_no_report_says_what_it_did_not_read(command):
    said = in_lab("healthy", f"{SET_UP}cudadoctor {command} 2>&1 >/dev/null", root=True)
    assert "--config /srv/project/cudadoctor.toml" in said


def test_the_null_device_states_no_needs(tmp_path):
    (tmp_path / "s.json").write_text(saved(machine(wants={"gpus": 2})))
    check = ("check", "--json", "--from", tmp_path / "s.json")
    assert findings(cudadoctor(*check).stdout) == READ
    assert findings(cudadoctor(*check, "--config", "/dev/null").stdout) == {}
