"""Print the flags that build CUDA code on this machine, quoted for a shell.

They name the GPUs present, a host compiler that the toolkit takes, and whatever else nvcc would miss. What flags
cannot mend is said on standard error, and the status is 1 if a build would fail anyway.
"""

from __future__ import annotations

import argparse
import json
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator

from cudadoctor.cli.options import add_request_options, request_of
from cudadoctor.compat.gpus import gpus
from cudadoctor.doctor import examine, rules_for
from cudadoctor.engine.verdict import Report, diagnose
from cudadoctor.facts import Facts
from cudadoctor.host.machine import Host
from cudadoctor.probes.project import cmake_version
from cudadoctor.recipes import flags
from cudadoctor.reports.terminal import printable
from cudadoctor.rule import Finding, error, warning

EXAMPLES = """\
  nvcc $(cudadoctor flags) hello.cu
  nvcc $(cudadoctor flags --cutlass --debug) gemm.cu
  eval "cmake -B build $(cudadoctor flags --for cmake)"     eval keeps quoted words whole
  eval "$(cudadoctor flags --for torch) pip install ."
  cudadoctor flags --for nvcc4jupyter                       the first line of a notebook's cell"""
MENDED = ("path.library", "env.cuda-home", "gpu.none")  # by the flags, or said here in other words


def arguments(parser: argparse.ArgumentParser) -> None:
    tools = ("nvcc", "cmake", "nvcc4jupyter", "torch")
    parser.add_argument("--for", dest="tool", type=str.lower, choices=tools, default="nvcc", help="(default: nvcc)")
    parser.add_argument("--cutlass", action="store_true", help="add what CUTLASS and CuTe need")
    parser.add_argument("--debug", action="store_true", help="add what cuda-gdb needs")
    parser.add_argument("--json", action="store_true", help="print the words, unquoted, and the notes as JSON")
    add_request_options(parser)


def run(args: argparse.Namespace) -> int:
    request = request_of(args)
    request = request._replace(need=("build", *["cutlass"] * args.cutlass, *request.need))
    report = examine(request)
    facts = report.facts
    toolkit = flags.toolkit_for(facts, args.tool)
    if not toolkit:
        return finish(args, [], "", list(obstacles(report, args.tool)))
    build = flags.build_with(facts, toolkit, args.cutlass, args.debug)
    words = words_for(args, facts, build)
    quoted = subprocess.list2cmdline(words) if facts.system.platform == "windows" else shlex.join(words)
    line = words[0] if args.tool == "nvcc4jupyter" else assignments(words) if args.tool == "torch" else quoted
    met = diagnose(flags.as_built(facts, build, args.tool), rules_for(request))
    notes = [*obstacles(met, args.tool), *traps(facts, build, args.tool)]
    if line != " ".join(words) and not args.json and not sys.stdout.isatty():
        notes.append(warning('Some words are quoted, so a bare $(...) would split them. Use eval "COMMAND $(...)".'))
    return finish(args, words, line, notes)


def words_for(args: argparse.Namespace, facts: Facts, build: flags.Build) -> list[str]:
    if args.tool == "cmake":
        with Host(timeout=args.timeout) as host:
            return flags.for_cmake(build, facts.project.cmake or (None if args.snapshot else cmake_version(host)))
    if args.tool == "torch":
        return flags.for_torch(build, facts.system.env.get("NVCC_APPEND_FLAGS", ""))
    return [flags.for_nvcc4jupyter(build)] if args.tool == "nvcc4jupyter" else flags.for_nvcc(build)


def assignments(words: list[str]) -> str:
    """A shell sees an assignment only when its name is outside the quotes."""
    return " ".join(f"{name}={shlex.quote(value)}" for name, value in (word.split("=", 1) for word in words))


def obstacles(report: Report, tool: str) -> Iterator[Finding]:
    """Errors that stop the build, and warnings for what stops its program."""
    for found in report.findings:
        bearing = {"build", "run", *report.facts.wants.need}.intersection(found.abilities)
        of_torch = tool == "torch" and found.rule.startswith("python.")
        if (bearing or of_torch) and found.severity != "info" and found.rule not in MENDED:
            stops = found.stops and found.severity == "error" and found in report.counted
            yield found._replace(severity="error" if stops else "warning")


def traps(facts: Facts, build: flags.Build, tool: str) -> Iterator[Finding]:
    present = gpus(facts)
    if not present:
        yield warning("No GPU is here to build for, so no target is named. --from SNAPSHOT names another machine's.")
    elif any(gpu.estimated for gpu in present):
        yield warning("No driver answers, so the target is a guess from the GPU's family.")
    paths = [
        *build.includes,
        *filter(None, [build.ccbin]),
        *[build.toolkit.lib] * (build.rpath or build.toolkit.unlinkable),
    ]
    unusable = r"""[,'"`\s]""" if tool == "nvcc4jupyter" else r"""[,'"`\n$]""" if tool == "cmake" else r"""[,'"`\n]"""
    for path in paths:
        if found := re.search(unusable, path):
            yield error(f"{tool} cannot pass on a path that holds {found[0]!r}. Move {path} to a plainer one.")
            break
    for cache in facts.project.caches if tool == "cmake" else ():
        if cache.compiler.real and not {cache.compiler.real, cache.compiler.value} & {build.nvcc, build.toolkit.nvcc}:
            yield warning(f"{cache.path} names another compiler. Remove it first, or CMake drops these settings.")


def finish(args: argparse.Namespace, words: list[str], line: str, notes: list[Finding]) -> int:
    texts = [
        " ".join(filter(None, [note.message, note.fix and note.fix.summary, note.rule and f"({note.rule})"]))
        for note in notes
    ]
    failed = any(note.severity == "error" for note in notes)
    if args.json:
        print(
            json.dumps({"schema": 1, "status": "error" if failed else "ok", "flags": words, "notes": texts}, indent=2)
        )
        return int(failed)
    for text in texts:
        print(f"cudadoctor: {printable(text)}", file=sys.stderr)
    print(line)
    return int(failed)
