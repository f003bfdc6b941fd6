"""One thing that the direct path needs, and how the host's files are read for it."""

import os
from pathlib import Path
from typing import NamedTuple


class Precondition(NamedTuple):
    name: str
    met: bool | None  # None: it could not be read
    text: str
    cure: str = ""
    is_certain: bool = True  # False: some releases of the library or driver do without it

    def __str__(self) -> str:
        is_due = self.met is not True and self.cure
        return f"{self.name}: {self.text}" + (f" ({self.cure})" if is_due else "")


def read(path: Path) -> str | None:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return None
