"""YAML as a tree of untyped text with line numbers, within fixed bounds.

PyYAML's own loaders would turn 0000:08:00.0 into 480.0, keep the last of two equal keys, and
recurse or expand aliases without limit. So only its parser is used, one event at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from tutti_qual.inventory.source import Problem

MAX_DEPTH = 32
MAX_EXPANSION = 2_000_000  # values that aliases may add to those written out
_CHARACTERS_PER_VALUE = 32  # so that a long text counts for what it costs to copy

_PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_PLAIN_TAGS = {None, "!"} | {
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "map", "seq", "merge")
}


@dataclass(slots=True)
class Node:
    value: "str | list[Node] | dict[str, Node]"
    line: int
    key_line: int = 0  # where its key stands, for a mapping's value
    quoted: bool = False
    anchored: bool = False  # it, or something in it, defines an anchor
    size: int = 1  # values, with aliases expanded
    depth: int = 0

    @property
    def is_empty(self) -> bool:
        return not self.quoted and self.value in ("", "~", "null", "Null", "NULL")


def parse(text: str) -> Node:
    """The one document in `text`, with aliases and merge keys resolved."""
    try:
        return _Builder(yaml.parse(text, _PARSER)).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_problem(error, text) from None
    except yaml.YAMLError as error:
        raise Problem(None, f"this is not YAML: {error}") from None


def _syntax_problem(error: yaml.MarkedYAMLError, text: str) -> Problem:
    lines = text.split("\n")
    line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    if "\t" in lines[line - 1]:
        return Problem(line, "YAML does not allow a tab here. Use spaces.")
    if lines[line - 1].lstrip().startswith("```"):
        return Problem(line, "this is a Markdown fence, not YAML. Remove the ``` lines.")
    if "{name}" in lines[line - 1]:
        return Problem(line, f"{error.problem}. Put quotes around a text that holds {{name}}.")
    context = ""
    if error.context and error.context_mark:
        context = f" ({error.context} from line {error.context_mark.line + 1})"
    return Problem(
        line,
        f"{error.problem}{context}. Check the indentation, brackets and quotes; "
        "a key needs a colon and a space after it, and text that holds ': ' needs quotes.",
    )


class _Builder:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, Node] = {}
        self._expansion = 0

    def document(self) -> Node:
        root = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._node(next(self._events), 0)
                if root is not None and not node.is_empty:
                    raise Problem(node.line, "a second document starts here. Remove its --- line.")
                root = root if node.is_empty else node
        return root or Node("", 1)

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), line, depth)
        if event.tag not in _PLAIN_TAGS:
            raise Problem(line, f"the tag {event.tag!r} is not supported. Remove it, or quote it.")
        if isinstance(event, yaml.ScalarEvent):
            size = 1 + len(event.value) // _CHARACTERS_PER_VALUE
            node = Node(event.value, line, 0, bool(event.style or event.tag), False, size)
        else:
            _check_depth(depth + 1, line)
            node = self._collection(isinstance(event, yaml.MappingStartEvent), line, depth + 1)
        if event.anchor:
            node.anchored = True
            self._anchors[event.anchor] = node
        return node

    def _alias(self, name: str, line: int, depth: int) -> Node:
        if name not in self._anchors:
            raise Problem(line, f"*{name} needs a complete &{name} above it.")
        node = self._anchors[name]
        _check_depth(depth + node.depth, line)
        self._expansion += node.size
        if self._expansion > MAX_EXPANSION:
            raise Problem(
                line, f"aliases expand to more than {MAX_EXPANSION:,} values. Use fewer of them."
            )
        return Node(node.value, line, 0, node.quoted, False, node.size, node.depth)

    def _collection(self, is_mapping: bool, line: int, depth: int) -> Node:
        children = []
        node = Node("", line, depth=1)
        for event in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                break
            child = self._node(event, depth)
            children.append(child)
            node.size += child.size
            node.anchored |= child.anchored
            if child.depth >= node.depth:
                node.depth = child.depth + 1
        node.value = _mapping(children) if is_mapping else children
        return node


def _check_depth(depth: int, line: int) -> None:
    if depth > MAX_DEPTH:
        raise Problem(line, f"nested to a depth of more than {MAX_DEPTH}. Check the brackets.")


def _mapping(children: list[Node]) -> dict[str, Node]:
    own: dict[str, Node] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key.value, str):
            raise Problem(key.line, "a key must be plain text. Check the brackets.")
        name = key.value.strip()
        if name in own:
            raise Problem(
                key.line,
                f"duplicate key {name!r}, first given on line {own[name].key_line}. Keep one.",
            )
        value.key_line = key.line
        own[name] = value
    if (merge := own.pop("<<", None)) is not None:
        # The mapping's own keys win, then those of the earlier source.
        for source in merge.value if isinstance(merge.value, list) else [merge]:
            if not isinstance(source.value, dict):
                raise Problem(source.line, "<< takes an alias of a mapping, or a list of them.")
            for name, value in source.value.items():
                own.setdefault(name, value)
    return own
