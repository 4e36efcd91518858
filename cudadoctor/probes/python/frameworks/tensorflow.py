"""TensorFlow."""

from __future__ import annotations

import re

from cudadoctor.compat.frameworks import providers, released_with, site_of
from cudadoctor.facts.python import Framework, Package, Python
from cudadoctor.host.machine import Host
from cudadoctor.probes.python.descriptor import Descriptor
from cudadoctor.probes.python.metadata import listed_targets
from cudadoctor.support.versions import version

DISTRIBUTIONS = r"(tensorflow|tf-nightly)(-gpu|-cpu|-intel|-rocm|-cpu-aws|-aarch64|-macos)?"
TRIAL = """
import os

os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"  # or it takes most of each GPU's memory

import tensorflow as tf

def square(matrix):
    tf.config.set_soft_device_placement(False)
    results = []
    for device in tf.config.list_logical_devices("GPU"):
        with tf.device(device.name):
            x = tf.constant(matrix)
            y = tf.nn.conv2d(tf.reshape(tf.abs(x @ x), (1, 2, 2, 1)), tf.ones((1, 1, 1, 1)), 1, "VALID")
            results.append(y.numpy()[0, :, :, 0].tolist())
    return results
"""


def read(host: Host, python: Python) -> Framework | None:
    packages = providers(python.packages, DISTRIBUTIONS)
    if not packages:
        return None
    package = packages[0]
    found = Framework("tensorflow", package.version, site=site_of(package), package=package.name)
    build_info = host.peek(f"{found.site}/tensorflow/python/platform/build_info.py", 1 << 16)
    if lacks_cuda(build_info, packages):
        return found._replace(build="ROCm" if package.name.endswith("rocm") else "CPU")

    header = host.peek(f"{found.site}/tensorflow/include/third_party/gpus/cuda/cuda_config.h", 1 << 16)
    defined = dict(re.findall(r"^#define TF_CUDA_(\w+) (.*)", header, re.M))
    cuda = version(build_info.partition("'cuda_version'")[2][:16] or defined.get("VERSION", ""))[:2]
    if len(cuda) < 2 or cuda[0] >= 64:  # on Windows it says 64_112
        cuda = released_with(found)
    in_header = tuple(map(int, re.findall(r"[0-9]{2,3}", defined.get("COMPUTE_CAPABILITIES", ""))))
    return found._replace(  # its compute_NN stands for machine code too, and its newest target has PTX
        cuda=cuda,
        architectures=listed_targets(build_info, "(?:sm|compute)") or in_header,
        ptx=listed_targets(build_info, "compute") or in_header[-1:],
    )


def lacks_cuda(build_info: str, packages: list[Package]) -> bool:
    if "is_cuda_build" in build_info:
        return not re.search(r"is_cuda_build\W+True", build_info)
    return any(package.name.endswith(("cpu", "intel")) for package in packages)


DESCRIPTOR = Descriptor(
    read,
    TRIAL,
    native="tensorflow/libtensorflow_framework.so.2",
    opens=("cudart", "cublas", "cudnn", "cusparse"),
    other_prefixes=("tf_nightly",),
)
