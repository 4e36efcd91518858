"""Published wheels: what cudadoctor reads from them, against what they and the real loader do."""

import subprocess
import sys

import pytest
from python_support import probed

from cudadoctor.host.children import try_framework
from cudadoctor.probes.python.frameworks import descriptor_of

from support import wheels

pytestmark = [
    pytest.mark.real,
    pytest.mark.skipif(
        not (3, 10) <= sys.version_info[:2] <= (3, 12), reason="these wheels are for Python 3.10 to 3.12"
    ),
]
PYTHON = "py{}{}".format(*sys.version_info)


def found_in(folder, **env):
    return {one.name: one for one in probed(sys.executable, PYTHONPATH=folder, **env).frameworks}


@pytest.mark.parametrize("shadowed", [False, True])
def test_torch_and_the_nvjitlink_that_it_gets(shadowed):
    parts = ("torch==2.5.1", "nvidia-cusparse-cu12==12.3.1.170", "nvidia-nvjitlink-cu12==12.4.127")
    folder = wheels(f"torch-2.5-{PYTHON}", *parts)
    older = wheels("nvjitlink-12.1", "nvidia-nvjitlink-cu12==12.1.105") / "nvidia/nvjitlink/lib"
    env = {"LD_LIBRARY_PATH": older} if shadowed else {}
    torch = found_in(folder, **env)["torch"]
    assert (torch.cuda, torch.architectures) == ((12, 4), (50, 60, 70, 75, 80, 86, 90))
    (linker,) = (one for one in torch.libraries if one.name == "nvJitLink")
    load = f"import ctypes; ctypes.CDLL('{folder}/nvidia/cusparse/lib/libcusparse.so.12')"
    really = subprocess.run([sys.executable, "-c", load], env=env, capture_output=True, text=True)
    assert (linker.version < linker.needs) == ("undefined symbol: __nvJitLink" in really.stderr) == shadowed


def test_the_other_frameworks():
    jax = (f"{name}==0.6.1" for name in ("jax", "jaxlib", "jax-cuda12-plugin", "jax-cuda12-pjrt"))
    others = ("tensorflow==2.19.0", "cupy-cuda12x==13.6.0", "onnxruntime-gpu==1.21.0")
    found = found_in(wheels(f"frameworks-{PYTHON}", *jax, *others))
    assert {name: one.cuda for name, one in found.items() if one.native} == {
        "jax": (12,),
        "tensorflow": (12, 5),
        "cupy": (12,),
        "onnxruntime": (12, 2),
    }
    assert (found["tensorflow"].architectures, found["tensorflow"].ptx) == ((60, 70, 80, 89, 90), (90,))
    assert "libcudnn.so.9" in set(found["jax"].absent) & set(found["onnxruntime"].absent)


def test_onnx_runtime_runs_the_trials_model_and_the_cpu_does_not_pass_for_a_gpu():
    env = {"PYTHONPATH": wheels(f"onnxruntime-{PYTHON}", "onnxruntime==1.22.0", "numpy==2.2.6")}
    source = descriptor_of("onnxruntime").trial

    def attempt(source):
        command = [sys.executable, try_framework.__file__, "onnxruntime", source]
        return subprocess.run(command, env=env, capture_output=True, text=True)

    assert attempt(source.replace("CUDAExecutionProvider", "CPUExecutionProvider")).stdout.endswith("GPU 0 ok\n")
    on_gpu = attempt(source)
    assert (on_gpu.returncode, "finds no GPU" in on_gpu.stderr) == (1, True)
