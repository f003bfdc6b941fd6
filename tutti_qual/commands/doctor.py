"""Check that this host, or others, are ready, and list every problem with its cure.

It changes nothing. The status is 1 if there is a problem, or a host could not be examined.
"""

import argparse
import json
import os
import socket
from dataclasses import replace
from pathlib import Path
from typing import Any

from tutti_native.errors import SetupError
from tutti_native.pci import Bdf
from tutti_qual.host.doctor.checks import examine
from tutti_qual.host.doctor.finding import Scope
from tutti_qual.host.doctor.summary import as_data, as_text, fleet_text, from_data
from tutti_qual.inventory.hosts import require_one_host
from tutti_qual.inventory.model import Host, Target
from tutti_qual.runner import answers, fleet_commands
from tutti_qual.runner.sites import why_not_here


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--tgt", action="append", default=[], metavar="BDF", help="only this drive; repeatable")
    add("--module-dir", type=Path, metavar="DIR", help="prebuilt .ko files that a run would load")
    add("--gds-dir", type=Path, action="append", metavar="DIR", help="examine its mount for GDS")
    add("--strict", action="store_true", help="also exit 1 on a warning or an unknown")
    add("--json", action="store_true", help="print JSON")
    fleet_commands.add_fleet_options(parser)


def run(args: argparse.Namespace) -> int:
    targets = tuple(Target(Bdf.parse(text)) for text in args.tgt)
    hosts = [
        replace(host, targets=targets or host.targets).with_gds_dirs(args.gds_dir or ())
        for host in fleet_commands.chosen_hosts(args)
    ]
    if targets:
        require_one_host(hosts, "--tgt")
    if len(hosts) == 1 and _is_here(hosts[0]):
        data = as_data(examine(Scope(hosts[0], _kernel_ioq_cap())))
        print(json.dumps(data, indent=2) if args.json else as_text(from_data(data)))
        mistake = why_not_here(hosts[0])  # for which a run would refuse the entry
        fleet_commands.print_errors({hosts[0].name: mistake} if mistake else {})
        return int(_is_bad(data, args.strict) or bool(mistake))
    replies = fleet_commands.asker(args).ask(hosts, answers.doctor, _kernel_ioq_cap())
    if args.json:
        fleet_commands.print_json(replies)
    elif replies.values:
        found = {name: from_data(data) for name, data in replies.values.items()}
        print(fleet_text(found, len(hosts)))
    fleet_commands.print_errors(replies.errors)
    bad = any(_is_bad(data, args.strict) for data in replies.values.values())
    return int(bad or bool(replies.errors))


def _is_here(host: Host) -> bool:
    """A lab's one inventory gives every host its `ssh:`, and may be read on any of them."""
    own = socket.gethostname()
    return not host.vm and (not host.ssh or host.name in (own, own.partition(".")[0]))


def _is_bad(data: dict[str, Any], strict: bool) -> bool:
    statuses = {status for status, count in data["counts"].items() if count}
    return statuses != {"ok"} if strict else "problem" in statuses


def _kernel_ioq_cap() -> int | None:
    text = os.environ.get("SNVME_TEST_KERNEL_IOQ_CAP", "").strip()
    if text and not text.isdecimal():
        raise SetupError(f"SNVME_TEST_KERNEL_IOQ_CAP is {text!r}. Set a whole number, or unset it.")
    return int(text) if text else None
