"""JAX, whose CUDA part is a plugin."""

from __future__ import annotations

import re

from cudadoctor.compat.frameworks import site_of
from cudadoctor.facts.python import Companion, Framework, Package, Python
from cudadoctor.host.machine import Host
from cudadoctor.probes.python.descriptor import Descriptor
from cudadoctor.support.versions import version

TRIAL = """
import os

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or it takes most of each GPU's memory

import jax

def square(matrix):
    results = []
    for device in jax.devices("gpu"):
        x = jax.device_put(jax.numpy.array(matrix), device)
        results.append(jax.lax.conv((x @ x)[None, None], x[None, None, :1, :1], (1, 1), "VALID")[0, 0].tolist())
    return results
"""


def read(host: Host, python: Python) -> Framework | None:
    package, jaxlib = python.packages.get("jax"), python.packages.get("jaxlib")
    if not package:
        return None
    found = Framework("jax", package.version, site=site_of(package), package="jax")
    if plugin := cuda_plugin(python, jaxlib):
        companions = (Companion(jaxlib, wants=plugin.version),) if jaxlib else ()
        return found._replace(cuda=version(plugin.name), site=site_of(plugin), companions=companions)
    if jaxlib and "+cuda" in jaxlib.version:  # before plugins
        cuda = version(jaxlib.version.partition("+")[2])
        return found._replace(cuda=cuda, build="CUDA" if cuda else "CPU")
    if any(name.startswith("jax-rocm") for name in python.packages):
        return found._replace(build="ROCm")
    if not jaxlib or host.glob(site_of(jaxlib), "jaxlib/cuda/*.so") or host.glob(found.site, "jax_plugins/*"):
        return found  # it may have CUDA built in
    return found._replace(build="CPU")


def cuda_plugin(python: Python, jaxlib: Package | None) -> Package | None:
    """Of several, the one that has jaxlib's version."""
    plugins = sorted(one for one in python.packages.values() if re.fullmatch(r"jax-cuda\d+-plugin", one.name))
    for plugin in plugins:
        if jaxlib and plugin.version == jaxlib.version:
            return plugin
    return plugins[0] if plugins else None


def preloads(host: Host, jax: Framework) -> list[str]:
    source = host.peek(f"{jax.site}/jax_plugins/xla_cuda{jax.cuda[0]}/__init__.py")
    return re.findall(r'"lib(\w+)\.so', source.partition("def _load_nvidia_libraries")[2])


DESCRIPTOR = Descriptor(
    read,
    TRIAL,
    native="jax_plugins/xla_cuda{major}/xla_cuda_plugin.so",
    opens=("cudart", "cublas", "cudnn", "cusparse"),
    preloads=preloads,
    requirements_from="jax-cuda{major}-plugin",
)
