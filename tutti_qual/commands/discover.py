"""Draft an inventory of this machine or of others, with no drive marked scratch.

Of several hosts it drafts one compact entry, which expects what most of them have. The status is
1 if a host could not be examined.
"""

import argparse
import os
import socket
import sys

from tutti_native.errors import SetupError
from tutti_qual.host.discovery import draft, look
from tutti_qual.host.fabric import Fabric
from tutti_qual.host.machine import Machine
from tutti_qual.inventory.destinations import hosts_at
from tutti_qual.inventory.model import Host
from tutti_qual.runner import answers, fleet_commands


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="*", default=[], metavar="SSH", help="such as 'qual@gpu-n[01-40]'")
    add("--drives", action="store_true", help="give each host its own entry, with its drives")
    fleet_commands.add_fleet_options(parser)


def run(args: argparse.Namespace) -> int:
    names = getattr(args, "names", None)
    if fleet_commands.names_hosts(args):
        if names:
            raise SetupError("give ssh destinations, or --inventory and --host, but not both.")
        return _draft_others(fleet_commands.chosen_hosts(args), args)
    return _draft_others(hosts_at(names), args) if names else _draft_this()


def _draft_this() -> int:
    status = 0
    try:
        fabric = Fabric.scan(Machine())
    except SetupError as error:  # a sandbox may hide the PCI buses and still offer a GPU
        print(f"tutti-qual: no drive can be listed: {error}", file=sys.stderr)
        status, fabric = 1, Fabric((), (), is_one_node=False)
    print(draft(socket.gethostname(), fabric, *look(fabric)), end="")
    if fabric.drives and os.geteuid():
        print("tutti-qual: run this as root to see every use of a drive.", file=sys.stderr)
    return status


def _draft_others(hosts: list[Host], args: argparse.Namespace) -> int:
    from tutti_qual.host.fleet_draft import Sketch, compact, in_full, oddities

    each_alone = args.drives or len(hosts) == 1
    replies = fleet_commands.asker(args).ask(hosts, answers.sketch, each_alone)
    found = {name: Sketch.from_data(data) for name, data in replies.values.items()}
    print((in_full if each_alone else compact)(hosts, found), end="")
    fleet_commands.print_errors(oddities(hosts, found) | replies.errors)
    return int(bool(replies.errors))
