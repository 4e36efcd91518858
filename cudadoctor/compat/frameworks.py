"""What goes with each Python framework."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from cudadoctor.facts.python import Package

RIVALS = {  # the distributions that install one and the same module
    "cupy": r"cupy(-cuda\w+|-rocm[-\d]+)?",
    "onnxruntime": r"onnxruntime(-gpu|-openvino|-directml|-rocm|-training)?",
    "tensorflow": r"(tensorflow|tf-nightly)(-gpu|-cpu|-intel|-rocm|-cpu-aws|-aarch64|-macos)?",
}


def providers(packages: Mapping[str, Package], module: str) -> list[Package]:
    """The distributions of a module, in the first folder that has one."""
    found = [package for name, package in packages.items() if name.startswith(("tf-", module))]
    found = [package for package in found if re.fullmatch(RIVALS[module], package.name)]
    return sorted(package for package in found if site_of(package) == site_of(found[0]))


def site_of(package: Package) -> str:
    return os.path.dirname(package.info)
