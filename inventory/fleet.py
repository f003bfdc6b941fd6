"""The keys that describe many hosts at once: tags, accesses, the bill of materials, variables."""

import re
from typing import Any

from tutti_qual.inventory import fields
from tutti_qual.inventory.document import Node
from tutti_qual.inventory.fields import Reader, shown
from tutti_qual.inventory.model import ACCESSES, Accepted, Expect, Models
from tutti_qual.inventory.source import Problem

NAME = "{name}"
NAMED_KEYS = ("ssh", "gds_dir", "module", "tags", "vars")  # where it stands for the host's name
_TAG = re.compile(r"\w[\w.+@/=-]{0,62}")
_COUNT = fields.integer(0, 4096)


def _words(node: Node, key: str, reader: Reader[str]) -> tuple[str, ...]:
    """A list, or one text in which commas separate the words."""
    if isinstance(node.value, str):
        children = [Node(word, node.line, quoted=True) for word in node.value.split(",")]
    else:
        children = fields.sequence(node, key)
    return tuple(dict.fromkeys(reader(child, key) for child in children))


def _tag(node: Node, key: str) -> str:
    if not _TAG.fullmatch(value := fields.word(node, "a tag")):
        raise Problem(
            node.line,
            f"{shown(value)} cannot be a tag. Use up to 63 letters, digits and . _ + @ / = -, "
            "and put a comma between two tags.",
        )
    return value


def read_tags(node: Node, key: str) -> tuple[str, ...]:
    return _words(node, key, _tag)


def read_via(node: Node, key: str) -> tuple[str, ...]:
    return _words(node, key, fields.choice(*ACCESSES))


def _accepted(node: Node, key: str) -> Accepted:
    if isinstance(node.value, list) and node.value:
        return tuple(fields.word(child, key) for child in node.value)
    return fields.word(node, key)


def _models(node: Node, key: str) -> Models:
    if isinstance(node.value, dict) and node.value:
        return {
            fields.word(Node(model, child.key_line), key): _COUNT(child, shown(model))
            for model, child in node.value.items()
        }
    return _accepted(node, key)


_EXPECT: dict[str, Reader[Any]] = {
    "drives": _COUNT,
    "drive_model": _models,
    "drive_firmware": _accepted,
    "gpus": _COUNT,
    "gpu_model": _models,
    "gpu_firmware": _accepted,
    "gpu_driver": _accepted,
    "kernel": _accepted,
    "bios": _accepted,
}


def read_expect(node: Node, key: str) -> Expect:
    # A key that was left blank would check nothing, so it is refused.
    values = fields.record(node, key, _EXPECT, keep_empty=_EXPECT)
    for total, by_model in (("drives", "drive_model"), ("gpus", "gpu_model")):
        models = values.get(by_model)
        if total in values and isinstance(models, dict) and sum(models.values()) != values[total]:
            raise Problem(
                node.line,
                f"{by_model} adds up to {sum(models.values())}, and {total} is {values[total]}. "
                "Make them agree.",
            )
    return Expect(**values)


def read_vars(node: Node, key: str) -> dict[str, Any]:
    return {name: _data(child) for name, child in fields.mapping(node, key).items()}


def _data(node: Node) -> Any:
    if isinstance(node.value, dict):
        return read_vars(node, "vars")
    if isinstance(node.value, list):
        return tuple(map(_data, node.value))
    return "" if node.is_empty else node.value


def named(node: Node, name: str) -> Node:
    """`node` with the host's name in place of each {name}."""
    value = node.value
    if isinstance(value, str):
        value = value.replace(NAME, name)
    elif isinstance(value, list):
        value = [named(child, name) for child in value]
    elif list(value) == ["name"] and value["name"].value == "" and value["name"].is_empty:
        return Node(name, node.line, node.key_line, quoted=True)  # YAML reads a bare {name} so
    else:
        value = {key: named(child, name) for key, child in value.items()}
    return Node(value, node.line, node.key_line, node.quoted)
