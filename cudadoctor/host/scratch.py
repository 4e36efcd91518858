"""The only place where a diagnosis writes: a temporary folder, for `check --deep`."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple


class Scratch(NamedTuple):
    folder: str

    def write(self, name: str, text: str) -> str:
        """Returns the file's path."""
        path = os.path.join(self.folder, name)
        with open(path, "w") as file:
            file.write(text)
        return path


@contextmanager
def scratch_folder() -> Iterator[Scratch]:
    with tempfile.TemporaryDirectory(prefix="cudadoctor-") as folder:
        yield Scratch(folder)
