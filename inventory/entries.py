"""The `hosts` section, where one entry may stand for a range of hosts."""

from dataclasses import replace
from pathlib import Path

from tutti_qual.inventory import fields, ranges
from tutti_qual.inventory.document import MAX_EXPANSION, Node
from tutti_qual.inventory.fields import shown
from tutti_qual.inventory.fleet import NAME, NAMED_KEYS
from tutti_qual.inventory.model import Host
from tutti_qual.inventory.schema import read_host
from tutti_qual.inventory.source import Problem

_VALUES_PER_HOST = 20  # what a host costs to make, beside the values of its entry


def read_hosts(node: Node, key: str, folder: Path) -> dict[str, Host]:
    entries = fields.mapping(node, key)
    _check_sizes(entries)
    hosts: dict[str, Host] = {}
    lines: dict[str, int] = {}
    for text, entry in entries.items():
        for host in _read_range(ranges.expand(text), entry, folder):
            if host.name in hosts:
                raise Problem(
                    entry.key_line,
                    f"duplicate host {host.name!r}, first given on line {lines[host.name]}. Keep "
                    "one: a range can leave a host out, as gpu-n[01-06,08-40] does.",
                )
            hosts[host.name], lines[host.name] = host, entry.key_line
    return hosts


def _check_sizes(entries: dict[str, Node]) -> None:
    """Before any range is expanded."""
    added = 0
    for text, entry in entries.items():
        try:
            added += (ranges.count(text) - 1) * (entry.size + _VALUES_PER_HOST)
        except ValueError as error:
            raise Problem(entry.key_line, f"{shown(text)} is not a valid range: {error}") from None
        if added > MAX_EXPANSION:
            raise Problem(
                entry.key_line,
                f"ranges expand to more than {MAX_EXPANSION:,} values. Split the file.",
            )


def _read_range(names: list[str], entry: Node, folder: Path) -> list[Host]:
    """Only the keys that may hold {name} are read again for each host."""
    hosts = [read_host(names[0], entry, folder)]
    entries = fields.mapping(entry, names[0])
    varying = {key: entries[key] for key in NAMED_KEYS if key in entries}
    for name in names[1:]:
        own = read_host(name, Node(varying, entry.line, entry.key_line), folder)
        if own.ssh and own.ssh == hosts[0].ssh and name != names[0]:
            raise Problem(
                entries["ssh"].line,
                f"every host of this range would be the one machine {own.ssh}. Put {NAME} in its "
                f'place, as in ssh: "qual@{NAME}".',
            )
        hosts.append(replace(hosts[0], name=name, **{key: getattr(own, key) for key in varying}))
    return hosts
