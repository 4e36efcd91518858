"""A CUDA environment doctor and installer."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # importing typing here would delay the question to the driver
if TYPE_CHECKING:
    from collections.abc import Iterable

    from cudadoctor.engine.verdict import Report

__version__ = "0.1.0"


def check(
    *,
    need: str | Iterable[str] = (),
    ignore: str | Iterable[str] = (),
    deep: bool = False,
    python: str | os.PathLike[str] = "",
    timeout: float = 15,
    config: str | os.PathLike[str] = "",
) -> Report:
    """Diagnose this machine, as `cudadoctor check` does. The report shows itself as HTML in a notebook.

    `need` and `ignore` are lists, or text such as "build,run". `python` is the interpreter whose packages are
    inspected, by default the calling one. `config` is as for --config.
    A wrong argument raises cudadoctor.errors.BadInput.
    """
    from cudadoctor.doctor import LONGEST_TIMEOUT, Request, examine, words
    from cudadoctor.errors import BadInput
    from cudadoctor.reports.notebook import NotebookReport

    def names(given: str | Iterable[str]) -> tuple[str, ...]:
        return tuple(words(given if isinstance(given, str) else ",".join(given)))

    if not 0 < timeout <= LONGEST_TIMEOUT:
        raise BadInput(f"timeout is {timeout}, and must be between 0 and {LONGEST_TIMEOUT} seconds")
    interpreter = os.fspath(python) or sys.executable
    request = Request(names(need), names(ignore), deep, interpreter, timeout, config=os.fspath(config))
    return NotebookReport(*examine(request).as_data())
