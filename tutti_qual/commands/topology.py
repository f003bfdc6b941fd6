"""Show how far each NVMe drive is from each GPU, on this machine or on others.

The status is 1 if a host has no drive or no GPU, or could not be examined.
"""

import argparse
import json
import sys
from typing import Any

from tutti_qual.host.fabric import Fabric
from tutti_qual.host.machine import Machine
from tutti_qual.host.topology import as_table, survey
from tutti_qual.runner import answers, fleet_commands


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    fleet_commands.add_fleet_options(parser)


def run(args: argparse.Namespace) -> int:
    if not fleet_commands.names_hosts(args):
        return _show_this(survey(Fabric.scan(Machine())), args.json)
    hosts = fleet_commands.chosen_hosts(args)
    replies = fleet_commands.asker(args, as_root=False).ask(hosts, answers.topology)
    if args.json:
        fleet_commands.print_json(replies)
    else:
        # By model, not by serial, so that like hosts share one table and the odd one stands alone.
        tables = (
            (k, as_table(x, "model")) for k, x in replies.values.items() if x["drives"] or x["gpus"]
        )
        for table, names in fleet_commands.by_text(tables).items():
            print(f"{names}:\n{table}\n")
    lacks = {name: text for name, data in replies.values.items() if (text := _lack(data, "its"))}
    fleet_commands.print_errors(lacks | replies.errors)
    return int(bool(lacks or replies.errors))


def _show_this(data: dict[str, Any], as_json: bool) -> int:
    if as_json:
        print(json.dumps(data, indent=2))
    elif data["drives"] or data["gpus"]:
        print(as_table(data))
    if lack := _lack(data, "this machine's"):
        print(f"tutti-qual: {lack}", file=sys.stderr)
    return int(bool(lack))


def _lack(data: dict[str, Any], whose: str) -> str:
    missing = [name for key, name in (("drives", "NVMe drive"), ("gpus", "GPU")) if not data[key]]
    return (
        f"no {' and no '.join(missing)} on {whose} PCI buses, so there are no distances. "
        "Compare with `lspci`; a VM or a sandbox may hide devices."
    ) * bool(missing)
