"""Undo what a killed run left, or return a half-bound drive to the stock driver.

Without an address, it undoes what is on record. A drive that is not on record is moved only if
it shows no sign of use.
"""

import argparse
from dataclasses import replace

from tutti_native.errors import QualError
from tutti_native.pci import Bdf
from tutti_qual.inventory.hosts import require_one_host
from tutti_qual.reports.text import printable
from tutti_qual.runner import answers, fleet_commands


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bdf", nargs="?", metavar="BDF", help="the drive's PCI address")
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument("--recorded", action="store_true", help="undo only what a run recorded")
    scope.add_argument(
        "--adopt-node",
        action="store_true",
        help="treat the drive's idle snvme node as ours, although something else made it",
    )
    fleet_commands.add_fleet_options(parser)


def run(args: argparse.Namespace) -> int:
    from tutti_qual.drive.recover import recover

    bdf = None if args.bdf is None else Bdf.parse(args.bdf)
    if args.adopt_node and bdf is None:
        raise QualError("--adopt-node needs the address of a drive.")
    if fleet_commands.names_hosts(args):
        return _recover_hosts(bdf, args)
    said = []

    def say(line: str) -> None:
        said.append(line)
        print(line, flush=True)

    try:
        recover(bdf, say, recorded=args.recorded, adopt_node=args.adopt_node)
    except OSError as error:
        raise QualError(answers.why_not_recovered(error)) from None
    if not said:
        print("nothing to recover")
    return 0


def _recover_hosts(bdf: Bdf | None, args: argparse.Namespace) -> int:
    hosts = fleet_commands.chosen_hosts(args)
    if bdf:
        require_one_host(hosts, "it")
    real = [host for host in hosts if not host.vm]  # a guest's changes end with it
    asker = replace(fleet_commands.asker(args), interruptible=False)
    replies = asker.ask(real, answers.recover, bdf, args.recorded, args.adopt_node)
    errors = replies.errors | {k: x["error"] for k, x in replies.values.items() if "error" in x}
    said = {host.name: "nothing to recover" for host in hosts if host.name not in errors}
    said |= {name: "\n  ".join(x["said"]) for name, x in replies.values.items() if x["said"]}
    for text, names in fleet_commands.by_text(said.items()).items():
        print(printable(f"{names}: {text}"))
    fleet_commands.print_errors(errors)
    return 2 if errors else 0
