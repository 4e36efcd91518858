"""Set up an editor for CUDA in the current folder. Shows the plan; --apply runs it, and `undo` takes it back.

Settings that are there already stay, with their comments. Only paths into a toolkit that is gone, or is no longer
the one in use, are replaced.
"""

from __future__ import annotations

import argparse
import importlib

from cudadoctor.cli.options import seconds
from cudadoctor.cli.session import add_plan_options, conclude, offer
from cudadoctor.doctor import Request, examine
from cudadoctor.errors import Unanswered
from cudadoctor.host.machine import Host
from cudadoctor.recipes import flags

EXAMPLES = """\
  cudadoctor editor vscode --apply    IntelliSense, a -g -G build task and a cuda-gdb launch entry
  cudadoctor editor clangd --apply    a .clangd file, for Vim, Emacs, Zed and any other client of clangd
  cudadoctor editor eclipse --apply   the compiler's include paths, as a file to import"""


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("editor", type=str.lower, choices=("vscode", "clangd", "eclipse"))
    parser.add_argument("--cutlass", action="store_true", help="add CUTLASS even when it is not inside the project")
    parser.add_argument("--timeout", metavar="S", type=seconds, default=15, help="how long the machine may take")
    add_plan_options(parser)


def run(args: argparse.Namespace) -> int:
    facts = examine(Request(need=("cutlass",) * args.cutlass, timeout=args.timeout)).facts
    toolkit, cutlass = flags.toolkit_for(facts), facts.project.cutlass
    if not toolkit:
        absent = "no CUDA toolkit is installed, so an editor has no headers to read; see `cudadoctor install`"
        raise Unanswered(facts.unknown.get("toolchain", absent))
    if "cuda_runtime.h" in toolkit.missing:
        raise Unanswered(f"{toolkit} lacks its headers, so an editor has none to read; see `cudadoctor fix`")
    if args.cutlass and not cutlass:
        raise Unanswered("CUTLASS was not found; `cudadoctor fix --need cutlass` shows how to get it")
    wanted = "cutlass" in facts.wants.need or bool(cutlass and cutlass.origin == "project")
    with Host(timeout=args.timeout) as host:
        build = flags.build_with(facts, toolkit, cutlass=wanted)
        fixes = importlib.import_module(f"cudadoctor.changes.editors.{args.editor}").plan(build, host)
    offer(args, f"editor {args.editor}", fixes, facts.system)
    return conclude(args) if args.apply else 0
