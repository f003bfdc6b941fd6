"""Where queue code stores a command: through the ring itself, or a local name for part of it."""

import re
from collections.abc import Iterator

from tutti_qual.portcheck.csource import CAST, Source

# Only a store into the ring is surely a command: other members of sq hold locks and marks.
_RING = r"\bsq\s*->\s*(?:cmds|vaddr)\b"
# Casts, parentheses and the taking of an address.
_LEAD = rf"(?:[\s(&*]|{CAST})*"
_MEMBERS = r"(?:\s*(?:\.|->)\s*\w+|\s*\[[^]]*\])"
_ASSIGNED = r"\s*[|&^+]?=(?!=)"


def store_through(name: str = _RING, *, is_reference: bool = False) -> re.Pattern[str]:
    """A store to what the pattern `name` points or refers to. Moving a pointer is none."""
    reached = "" if is_reference else r"[\s)]*(?=\[|->)"
    return re.compile(
        rf"{name}{reached}{_MEMBERS}*{_ASSIGNED}"
        rf"|(?:[;{{}})]|\belse\b)\s*\*{_LEAD}{name}[^;=]*=(?!=)"
        rf"|\b(?:memcpy|memmove)\s*\([^,;]*{name}"
    )


def command_stores(source: Source) -> list[int]:
    """An offset inside each statement that stores a command."""
    return sorted(set(_stores(source, _RING, 0, len(source.bare), is_reference=False)))


def _stores(
    source: Source, name: str, start: int, end: int, *, is_reference: bool
) -> Iterator[int]:
    store = store_through(name, is_reference=is_reference)
    yield from (match.end() for match in store.finditer(source.bare, start, end))
    alias = re.compile(rf"(&\s*)?(?<![\w.>])(\w+)\s*={_LEAD}{name}[^;]*(?=;)")
    for match in alias.finditer(source.bare, start, end):
        local = rf"(?<![\w.>]){match[2]}\b"
        if local != name:
            scope = match.end(), source.block_end(match.end())
            yield from _stores(source, local, *scope, is_reference=bool(match[1]))
