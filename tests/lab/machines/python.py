"""Python environments, and the frameworks in them."""

from builder import HOME
from cases import case, workstation

OLD_ARCHITECTURES = "50 60 70 75 80 86 90"


def jax(m, major, version="0.7.2", plugin=None):
    m.wheel("jax", version)
    m.wheel("jaxlib", version)
    if major:
        m.wheel(f"jax-cuda{major}-plugin", plugin or version)


def system_library(m, folder, soname, version):
    m.write(f"{folder}/{soname.partition('.so')[0]}.so.{version}")
    m.link(f"{folder}/{soname}", f"{soname.partition('.so')[0]}.so.{version}")
    m.prepend("LD_LIBRARY_PATH", folder)


def torch_with_cudnn(m):
    workstation(m, cuda=None)
    m.torch("2.5.1", "12.4", OLD_ARCHITECTURES)
    m.wheel("nvidia-cudnn-cu12", "9.5.1.17", **{"nvidia/cudnn/lib/libcudnn.so.9": ""})


@case()
def healthy_python_stack(m):
    "PyTorch, JAX and CuPy for CUDA 13 beside the toolkit, with the CPU's ONNX Runtime as a dependency."
    workstation(m, "H100", "580.95.05", "13.0", "ubuntu 24.04")
    m.torch("2.11.0", "13.0", "75 80 86 90 100 120")
    jax(m, 13, "0.11.2")
    for name, version in ("cupy-cuda13x", "14.2.0"), ("onnxruntime", "1.30.0"), ("torchvision", "0.26.0"):
        m.wheel(name, version)


@case()
def healthy_newer_system_cudnn(m):
    "A newer cuDNN of the same major version is in front of the wheel's."
    torch_with_cudnn(m)
    system_library(m, "/opt/cudnn/lib", "libcudnn.so.9", "9.8.0")


@case(warnings="gpu.none")
def cpu_torch_without_gpu(m):
    "A CPU build is the right one for a machine with no GPU."
    m.system("ubuntu 22.04")
    m.toolkit("12.6")
    m.torch("2.7.1", None)


@case("driver.version-mismatch")
def torch_on_a_broken_driver(m):
    "The driver's fault is not PyTorch's too."
    m.system("ubuntu 22.04")
    m.gpu("RTX 3090")
    m.install_driver("560.35.03")
    m.load_driver("550.120")
    m.torch("2.5.1", "12.4", OLD_ARCHITECTURES)


@case("python.cpu-build", fix_names="torch")
def torch_cpu_build(m):
    "The active environment holds a CPU build of PyTorch."
    workstation(m, cuda=None)
    m.torch("2.7.1", None)


@case("python.cpu-build", fix_names="jax[cuda12]", fix_avoids="cuda13")
def jax_cpu_build(m):
    "Plain `pip install jax`, on a driver for CUDA 12."
    workstation(m, cuda=None)
    jax(m, None)


@case("python.cpu-build python.driver-too-old")
def two_python_faults(m):
    "A CPU build of PyTorch, and JAX for a later CUDA than the driver's."
    workstation(m, cuda=None)
    m.torch("2.7.1", None)
    jax(m, 13)


@case("python.cpu-build", fix_names="venv activate", fix_avoids="--break-system-packages")
def torch_in_the_system_python(m):
    "A CPU build in the user's own site folder of an externally managed Python."
    workstation(m, cuda=None)
    python = m.at("/usr/bin/python3").readlink().name
    m.write(f"/usr/lib/{python}/EXTERNALLY-MANAGED")
    m.write(f"{HOME}/.local/lib/{python}/site-packages/torch/version.py", "__version__ = '2.7.1+cpu'\ncuda = None\n")


@case("python.gpu-unsupported", fix_names="cu128")
def torch_too_old_for_gpu(m):
    "PyTorch for CUDA 12.4 has no kernels for an RTX 5090, though is_available() is True."
    workstation(m, "RTX 5090", "570.133.07", cuda=None)
    m.torch("2.5.1", "12.4", "50 60 70 75 80 86 90")


@case("python.gpu-unsupported", fix_names="torch==2.11.0+cu126 torchvision==0.26.0+cu126")
def torch_too_new_for_gpu(m):
    "The default PyTorch has dropped Pascal, although the driver reports CUDA 13."
    workstation(m, "GTX 1080 Ti", "580.95.05", cuda=None)
    m.torch("2.11.0", "13.0", "75 80 86 90 100 120")
    m.wheel("torchvision", "0.26.0")


@case("python.driver-too-old")
def torch_ahead_of_driver(m):
    "PyTorch for CUDA 13 on a driver for CUDA 12."
    workstation(m, "A100", "550.120", cuda=None)
    m.torch("2.9.1", "13.0", "75 80 86 90 100 120")


@case("python.library-conflict", fix_names="onnxruntime-gpu")
def two_onnxruntimes_of_untold_cuda(m):
    "The rivals clash whichever CUDA one of them was built for."
    workstation(m)
    for name in ("onnxruntime", "onnxruntime-gpu"):
        m.wheel(name, "1.20.1", **{"onnxruntime/__init__.py": ""})


@case("python.library-conflict", fix_names="LD_LIBRARY_PATH /opt/cudnn/lib", fix_avoids="pip")
def old_cudnn_shadows_wheel(m):
    "LD_LIBRARY_PATH puts an older cuDNN in front of the wheel's."
    torch_with_cudnn(m)
    system_library(m, "/opt/cudnn/lib", "libcudnn.so.9", "9.1.0")


@case("python.library-conflict", fix_names="uninstall onnxruntime-gpu[cuda,cudnn]")
def two_onnxruntimes(m):
    "onnxruntime was installed over onnxruntime-gpu."
    workstation(m)
    m.wheel("onnxruntime-gpu", "1.22.0")
    m.wheel("onnxruntime", "1.22.1")


@case("python.library-conflict", fix_names="jax[cuda12]==0.7.2")
def jax_plugin_left_behind(m):
    "JAX was upgraded without its plugin."
    workstation(m)
    jax(m, 12, plugin="0.6.2")


@case("python.toolkit-mismatch", fix_names="cupy-cuda12x")
def cupy_for_another_toolkit(m):
    "CuPy for CUDA 11 finds only the libraries of CUDA 12."
    workstation(m)
    m.wheel("cupy-cuda11x", "13.6.0")


@case(warnings="python.toolkit-mismatch", fix_names="cu118")
def torch_and_older_nvcc(m):
    "PyTorch for CUDA 12 runs, but will not build extensions with CUDA 11."
    workstation(m, cuda="11.8")
    m.torch("2.5.1", "12.4", OLD_ARCHITECTURES)
