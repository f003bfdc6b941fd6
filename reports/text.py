"""Text from drives, logs and inventories, made fit to be stored and shown."""

import os
import re
import time
from collections.abc import Mapping
from pathlib import Path

# What XML forbids, what UTF-8 cannot encode, and what would drive a terminal.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def headline(text: str, width: int = 200, indent: bool = False) -> str:
    line = (text if indent else text.strip()).partition("\n")[0]
    return line if len(line) <= width else line[: width - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'s' * (number > 1)}"


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{n} {outcome.replace('_', ' ')}" for outcome, n in counts.items() if n)


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(seconds))


def write_whole(path: Path, text: str, durable: bool = False) -> None:
    """Write so that a reader, or a kill, finds the old file or the new one and never a part.

    If it is `durable`, so does a crash of the machine.
    """
    draft = path.with_name(f".{path.name}.draft")
    with draft.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.write(text)
        if durable:
            file.flush()
            os.fsync(file.fileno())
    os.replace(draft, path)
