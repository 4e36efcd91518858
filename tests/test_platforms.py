"""The first and fifth set-ups, and Windows, from broken to working: on recorded output, and under Wine."""

import pytest

from support import AS_DEV, ROOT, downloaded, findings, in_lab, wheels

pytestmark = pytest.mark.lab


def test_a_mac_fresh_from_the_dmg():
    script = f"""{AS_DEV}
        dev cudadoctor fix --apply --yes >&2
        dev bash -ic 'echo $DYLD_LIBRARY_PATH; command -v nvcc; clang --version | head -n 1' 2>/dev/null
        grep -x -A 1 -e -vm /Developer/NVIDIA/CUDA-10.2/libnsight/nsight.ini | tail -n 1
        dev bash -ic 'env -u DYLD_LIBRARY_PATH cudadoctor check --json' 2>/dev/null | tr -d '\\n'; echo
        dev cudadoctor undo --yes >&2
        xcode-select -p; ls /Library/Java/JavaVirtualMachines | wc -l
    """
    libraries, nvcc, clang, java, report, tools, javas = in_lab(
        "mac-fresh-from-the-dmg", script, root=True
    ).splitlines()
    assert (libraries, nvcc) == ("/Developer/NVIDIA/CUDA-10.2/lib", "/Developer/NVIDIA/CUDA-10.2/bin/nvcc")
    assert clang.startswith("Apple LLVM version 10.0.0")
    assert java == "/Library/Java/JavaVirtualMachines/jdk1.8.0_151.jdk/Contents/Home/bin/java"
    assert findings(report) == {"gpu.none": "warning"}
    assert (tools, javas) == ("/Library/Developer/CommandLineTools", "2")


def test_a_new_user_on_a_jetson():
    script = f"""{AS_DEV}
        dev cudadoctor fix --apply --yes >&2 || true
        dev bash -ic 'cudadoctor check --strict; cudadoctor flags; cudadoctor editor vscode --apply --yes' 2>/dev/null
        grep -c /usr/local/cuda .vscode/c_cpp_properties.json >&2
        dev cudadoctor install --driver 2>&1 || true
    """
    output = in_lab("jetson-new-user", script, root=True)
    assert "JetPack 4" in output
    assert "-arch=sm_72" in output
    assert "nvidia-driver" not in output


@pytest.mark.parametrize(
    ("machine", "variable", "value"),
    [("windows-13-without-x64", "PATH", "v13.0/bin/x64:%OWN%"), ("windows-plain-prompt", "NVCC_CCBIN", "x64/cl.exe")],
)
def test_windows_is_repaired_in_the_users_registry(machine, variable, value):
    script = f"""
        cd /var/lib/lab/registry; printf %s %OWN% > PATH
        cudadoctor fix --apply --yes --json | grep -q '"findings": \\[\\]'
        cat {variable}; echo
        printf :later >> PATH
        cudadoctor undo --yes >&2
        ls; cat PATH; cmp ~/.bashrc /etc/skel/.bashrc
    """
    repaired, *left = in_lab(machine, script).splitlines()
    assert repaired.endswith(value)
    assert left == ["PATH", "%OWN%:later"]


@pytest.mark.real
def test_real_python_and_nvcc_for_windows_under_wine():
    create = ["micromamba", "create", "-qy", "--platform", "win-64", "-c", "conda-forge", "python=3.11", "-p"]
    python = downloaded("windows-python", lambda folder: [*create, folder])
    parts = [f"nvidia-{part}==13.0.*" for part in ("cuda-nvcc", "cuda-runtime", "cuda-crt", "nvvm")]
    toolkit = wheels("windows-13.0", "--platform=win_amd64", *parts) / "nvidia/cu13"
    libraries = wheels("dependencies", "distro", "rich", "pygments")
    script = f"""
        (apt-get update && apt-get install -y --no-install-recommends wine wine64) >&2
        export WINEDEBUG=-all WINEPREFIX=/root/wine PYTHONPATH='Z:{ROOT};Z:{libraries}'
        wineboot -i >&2; cd $WINEPREFIX/drive_c
        cp -r {python} python; cp python/Library/bin/*.dll python
        mkdir -p "${{CUDA=Program Files/NVIDIA GPU Computing Toolkit/CUDA}}"; cp -r {toolkit} "$CUDA/v13.0"
        doctor() {{ {{ wine python/python.exe -m cudadoctor "$@" 2>&1 || true; }} | tr -d '\\r\\n'; echo; }}
        path() {{ wine reg query 'HKCU\\Environment' | grep -c CUDA || true; }}
        doctor check --json
        doctor fix --apply --yes >&2; path
        wineserver -k; wineserver -w
        doctor check --json
        doctor undo --yes >&2; path
    """
    before, added, after, left = in_lab("bare", script, root=True).splitlines()
    assert findings(after) == {"compiler.missing": "error", "gpu.none": "warning"}
    assert findings(before) == findings(after) | {"toolkit.not-on-path": "error"}
    assert (added, left) == ("1", "0")
