"""What `discover`, `doctor`, `topology` and `recover` share when they address other hosts."""

import argparse
import json
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tutti_native.errors import SetupError
from tutti_qual.inventory.hosts import HOST_HELP, choose_hosts
from tutti_qual.inventory.model import Host
from tutti_qual.inventory.ranges import fold
from tutti_qual.reports.text import printable

if TYPE_CHECKING:
    from tutti_qual.runner.queries import Asker, Replies


def add_fleet_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("other hosts").add_argument
    add("--inventory", type=Path, metavar="FILE", help="the lab's hosts")
    add("--host", action="append", default=[], metavar="NAME", help=HOST_HELP)
    add("--max-hosts", type=int, default=8, metavar="N", help="hosts addressed at once")
    add("--ssh-config", type=Path, metavar="FILE", help="in place of ~/.ssh/config")


def names_hosts(args: argparse.Namespace) -> bool:
    return bool(getattr(args, "inventory", None) or getattr(args, "host", None))


def chosen_hosts(args: argparse.Namespace) -> list[Host]:
    """Without --inventory, this machine."""
    names = getattr(args, "host", None) or []
    given = argparse.Namespace(
        inventory=getattr(args, "inventory", None),
        host=[names] if isinstance(names, str) else names,
        module_dir=getattr(args, "module_dir", None),
        module_param=[],
        vm_kernel=None,
    )
    return choose_hosts(given, built_in_vm=False)


def asker(args: argparse.Namespace, as_root: bool = True) -> "Asker":
    from tutti_qual.runner.queries import Asker  # a command for this machine needs no transport

    if args.max_hosts < 1:
        raise SetupError(f"--max-hosts cannot be {args.max_hosts}. Give 1 or more.")
    return Asker(args.ssh_config, args.max_hosts, as_root)


def by_text(texts: Iterable[tuple[str, str]]) -> dict[str, str]:
    """From pairs of a host and a text, each text once with its hosts, the commonest first."""
    groups: dict[str, list[str]] = defaultdict(list)
    for name, text in texts:
        groups[text].append(name)
    ranked = sorted(groups, key=lambda text: -len(groups[text]))
    return {text: ", ".join(fold(groups[text])) for text in ranked}


def print_errors(errors: Mapping[str, str]) -> None:
    sys.stdout.flush()
    for text, names in by_text(errors.items()).items():
        print(printable(f"tutti-qual: {names}: {text}"), file=sys.stderr)


def print_json(replies: "Replies") -> None:
    hosts: dict[str, Any] = {name: {"error": text} for name, text in replies.errors.items()}
    print(json.dumps({"version": 1, "hosts": replies.values | hosts}, indent=2))
