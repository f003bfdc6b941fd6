"""Readers that give a node the type its key calls for. Each takes the node and that key."""

import datetime
import difflib
import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from tutti_qual.inventory.document import Node
from tutti_qual.inventory.source import Problem

T = TypeVar("T")
Reader = Callable[[Node, str], T]

TRUTH = {
    **dict.fromkeys(("true", "yes", "on", "y", "1"), True),
    **dict.fromkeys(("false", "no", "off", "n", "0"), False),
}
_INTEGER = re.compile(r"\+?([0-9](?:_?[0-9]){0,17})(?:\.0)?")
_DATE = re.compile(r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})(?:[T ][0-9][0-9:.Z+ -]*)?")
_CURLY_QUOTES = "\u2018\u2019\u201c\u201d"


def shown(value: str) -> str:
    """The user's text for a message: escaped, and cut if long."""
    return repr(value if len(value) <= 80 else value[:77] + "...")


def suggestion(word: str, known: Collection[str]) -> str:
    near = difflib.get_close_matches(word[:80].lower().replace("-", "_"), known, n=1)
    return (f"Did you mean {near[0]!r}? " if near else "") + f"Known: {', '.join(known)}."


def text(node: Node, key: str) -> str:
    if not isinstance(node.value, str):
        raise Problem(node.line, f"{key} takes a single value, not a list or a mapping.")
    value = node.value.strip()
    if node.is_empty or not value:
        raise Problem(node.line, f"{key} has no value. Give one, or remove it.")
    return value


def word(node: Node, key: str) -> str:
    """Text that names something, where an invisible or look-alike character would mislead."""
    value = text(node, key)
    if not value.isprintable() or value[0] in _CURLY_QUOTES:
        raise Problem(
            node.line, f"{key} {shown(value)} holds curly quotes or a hidden character. Retype it."
        )
    return value


def boolean(node: Node, key: str) -> bool:
    value = text(node, key)
    if value.lower() not in TRUTH:
        raise Problem(node.line, f"{key} must be true or false, not {shown(value)}.")
    return TRUTH[value.lower()]


def number(node: Node, key: str) -> float:
    value = text(node, key)
    try:
        if math.isfinite(result := float(value)):
            return result
    except ValueError:
        pass
    raise Problem(
        node.line, f"{key} must be a number like 1500.5, with no unit or comma, not {shown(value)}."
    )


def date(node: Node, key: str) -> datetime.date:
    """Year first, as any other order reads two ways. A time of day is dropped."""
    value = text(node, key)
    try:
        if match := _DATE.fullmatch(value):
            return datetime.date(*map(int, match.groups()))
    except ValueError:
        pass
    raise Problem(node.line, f"{key} must be a date like 2027-06-30, not {shown(value)}.")


def integer(low: int, high: int) -> Reader[int]:
    def read(node: Node, key: str) -> int:
        value = text(node, key)
        if (match := _INTEGER.fullmatch(value)) and low <= int(match[1]) <= high:
            return int(match[1])
        raise Problem(
            node.line, f"{key} must be a whole number from {low} to {high}, not {shown(value)}."
        )

    return read


def choice(*known: str) -> Reader[str]:
    def read(node: Node, key: str) -> str:
        value = text(node, key)
        if value.lower() not in known:
            raise Problem(node.line, f"unknown {key} {shown(value)}. {suggestion(value, known)}")
        return value.lower()

    return read


def mapping(node: Node, key: str) -> dict[str, Node]:
    if isinstance(node.value, dict):
        return node.value
    if node.is_empty or node.value == []:
        return {}
    raise Problem(node.line, f"{key} takes `key: value` entries, with a space after each colon.")


def sequence(node: Node, key: str) -> list[Node]:
    if isinstance(node.value, list):
        return node.value
    if node.is_empty or node.value == {}:
        return []
    raise Problem(node.line, f"{key} takes a list. Start each entry with '- '.")


def record(
    node: Node, key: str, readers: Mapping[str, Reader[Any]], keep_empty: Collection[str] = ()
) -> dict[str, Any]:
    """Keyword arguments for a model class. An empty value leaves the default in place."""
    values = {}
    for name, child in mapping(node, key).items():
        if name not in readers:
            raise Problem(
                child.key_line, f"unknown key {shown(name)} in {key}. {suggestion(name, readers)}"
            )
        if name in keep_empty or not child.is_empty:
            values[name] = readers[name](child, name)
    return values
