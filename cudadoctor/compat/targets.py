"""The GPUs that a build asks for, in the words of nvcc, CMake and PyTorch."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from cudadoctor.compat.gpus import code_runs, gpus
from cudadoctor.compat.toolkits import architecture_flags
from cudadoctor.facts import Facts
from cudadoctor.facts.toolchain import Toolkit

NVCC_TARGET = r"(?:-gencode|--generate-code)[=\s]+\S+|(?:-arch|--gpu-architecture|-code|--gpu-code)[=\s]+\S+"
FIRST_SPECIFIC = 90  # from Hopper on, a GPU's own instructions need a target such as 90a


class Target(NamedTuple):
    number: int
    suffix: str = ""  # "a" for that one GPU, "f" for its family
    code: bool = True  # machine code is built
    ptx: bool = True

    def __str__(self) -> str:
        return f"{self.number}{self.suffix}"

    def runs_on(self, capability: int, ptx_works: bool = True) -> bool:
        if not (self.code or ptx_works):
            return False
        if self.suffix == "a":
            return capability == self.number
        if self.ptx and ptx_works and not self.suffix:
            return capability >= self.number
        return code_runs([self.number], capability)


class TargetList(NamedTuple):
    targets: tuple[Target, ...] = ()
    malformed: tuple[str, ...] = ()
    open: bool = False  # it also holds a word such as `native` or `Ampere`, which may cover any GPU


def listed(words: Iterable[str], pattern: str, ptx_by_default: bool) -> TargetList:
    targets, others = [], []
    for word in filter(None, words):
        if found := re.fullmatch(pattern, word):
            number, suffix, kind = found.groups()
            ptx = kind != "-real" if kind else ptx_by_default
            targets.append(Target(int(number.replace(".", "")), suffix, kind != "-virtual", ptx))
        else:
            others.append(word)
    malformed = tuple(word for word in others if re.search(r"\d\.?\d", word))
    return TargetList(tuple(targets), malformed, len(others) > len(malformed))


def from_cmake(text: str) -> TargetList:
    """`75;86-real;90a`"""
    return listed(map(str.strip, text.split(";")), r"([0-9]{2,3})([af]?)(-real|-virtual)?", True)


def from_torch(text: str) -> TargetList:
    """`7.5 8.6+PTX;9.0a`"""
    return listed(re.split(r"[;\s]", text), r"([0-9]{1,2}\.[0-9])([af]?)(\+PTX)?", False)


def from_nvcc(text: str) -> TargetList:
    """`-arch=sm_75` gives machine code and PTX; `-gencode` gives only what follows its `code=`."""
    targets, unknown = [], False
    for flag in re.findall(NVCC_TARGET, text):
        names = re.findall(r"(sm|compute)_([0-9]{2,3})([af]?)", flag.rpartition("code=")[2])
        unknown = unknown or not names or "$" in flag
        both = flag.startswith(("-arch", "--gpu-arch"))
        targets += [Target(int(number), suffix, kind == "sm", both or kind != "sm") for kind, number, suffix in names]
    return TargetList(tuple(targets), open=unknown)


def from_setting(text: str) -> TargetList:
    """NAME=LIST, or nvcc's flags."""
    name, _, value = text.partition("=")
    if name.startswith("-"):
        return from_nvcc(text)
    return from_torch(value) if name == "TORCH_CUDA_ARCH_LIST" else from_cmake(value)


def targets_for_gpus(facts: Facts, toolkit: Toolkit, specific: bool = False) -> tuple[Target, ...]:
    """The targets for the GPUs present. `specific` asks for each GPU's own instructions, as CUTLASS does."""
    numbers = sorted({target.number for target in from_nvcc(" ".join(architecture_flags(facts, toolkit))).targets})
    present = {gpu.capability for gpu in gpus(facts)}
    newer = present.difference(numbers)  # they depend on the PTX of an older target

    def target(number: int) -> Target:
        borrowed = any(number == max((n for n in numbers if n <= gpu), default=0) for gpu in newer)
        own = specific and number >= FIRST_SPECIFIC and toolkit.release >= (12,) and not borrowed
        return Target(number, "a" * own, ptx=borrowed)

    return tuple(map(target, numbers))


def to_nvcc(targets: tuple[Target, ...]) -> list[str]:
    if len(targets) == 1:
        return [f"-arch=sm_{targets[0]}"]
    return [f"-gencode=arch=compute_{t},code={kind}_{t}" for t in targets for kind in ("sm", "compute")[: 1 + t.ptx]]


def to_cmake(targets: tuple[Target, ...]) -> str:
    return ";".join(map(str, targets))


def to_torch(targets: tuple[Target, ...]) -> str:
    return ";".join(f"{t.number // 10}.{t.number % 10}{t.suffix}{'+PTX' * t.ptx}" for t in targets)
