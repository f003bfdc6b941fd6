"""Reads inventory and waiver files."""

import contextlib
import difflib
import functools
import gc
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tutti_qual.inventory import fields
from tutti_qual.inventory.document import Node, parse
from tutti_qual.inventory.entries import read_hosts
from tutti_qual.inventory.model import Inventory, WaiverEntry
from tutti_qual.inventory.schema import read_waivers
from tutti_qual.inventory.source import InventoryError, Problem, read_source

__all__ = ["VERSION", "InventoryError", "load_inventory", "load_waivers"]

VERSION = 1


def load_inventory(path: Path) -> Inventory:
    """Raises InventoryError, which names the file and the line."""
    hosts = functools.partial(read_hosts, folder=path.absolute().parent)
    with read_document(path) as root:
        if root.is_empty:
            raise Problem(1, "the file is empty. `tutti-qual discover` drafts an inventory.")
        return Inventory(_sections(root, "hosts", hosts))


def load_waivers(path: Path) -> dict[str, WaiverEntry]:
    """Test ids with their waivers: the whole file, or under a `waivers` key."""
    with read_document(path) as root:
        if fields.mapping(root, "a waiver file").keys() & {"waivers", "version", "hosts"}:
            return _sections(root, "waivers", read_waivers)
        return read_waivers(root, "a waiver file")


@contextlib.contextmanager
def read_document(path: Path) -> Iterator[Node]:
    # The tree has no cycles, and the collector's passes over it would double the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield parse(read_source(path))
    except Problem as problem:
        raise problem.in_file(path) from None
    finally:
        if collecting:
            gc.enable()


def _sections(root: Node, main: str, reader: fields.Reader[dict[str, Any]]) -> dict[str, Any]:
    return dict(top_level(root, {main: reader}).get(main, {}))


def top_level(root: Node, sections: Mapping[str, fields.Reader[Any]]) -> dict[str, Any]:
    """Check the file's version and keys, and read the sections that it has."""
    entries = fields.mapping(root, "the file")
    # First, since a newer file's keys would otherwise be reported as misspelt.
    if "version" in entries:
        _check_version(entries["version"])
    readers = {"version": fields.text, **sections}
    kept = {key: node for key, node in entries.items() if not _only_defines(key, node, readers)}
    found = fields.record(Node(kept, root.line), "the file", readers)
    return {key: value for key, value in found.items() if key in sections}


def _only_defines(key: str, node: Node, known: Iterable[str]) -> bool:
    """Whether a top-level key is there to hold anchors, as `defaults: &base` is."""
    if key.startswith(("x-", ".")):
        return True
    misspelt = difflib.get_close_matches(key[:80].lower(), known, cutoff=0.8)
    return node.anchored and not misspelt


def _check_version(node: Node) -> None:
    version = fields.number(node, "version")
    if version > VERSION:
        raise Problem(
            node.line,
            f"version {node.value} is newer than this tutti-qual, which reads version {VERSION}. "
            "Upgrade tutti-qual.",
        )
    if version != VERSION:
        raise Problem(node.line, f"there is no version {node.value}. Write version: {VERSION}.")
