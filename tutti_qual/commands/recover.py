"""Undo what a killed run left, or return a half-bound drive to the stock driver.

Without an address, it undoes what is on record. A drive that is not on record is moved only if
it shows no sign of use.
"""

import argparse

from tutti_native.errors import QualError
from tutti_native.pci import Bdf


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bdf", nargs="?", metavar="BDF", help="the drive's PCI address")
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument("--recorded", action="store_true", help="undo only what a run recorded")
    scope.add_argument(
        "--adopt-node",
        action="store_true",
        help="treat the drive's idle snvme node as ours, although something else made it",
    )


def run(args: argparse.Namespace) -> int:
    from tutti_qual.drive.recover import recover

    bdf = None if args.bdf is None else Bdf.parse(args.bdf)
    if args.adopt_node and bdf is None:
        raise QualError("--adopt-node needs the address of a drive.")
    said = []

    def say(line: str) -> None:
        said.append(line)
        print(line, flush=True)

    try:
        recover(bdf, say, recorded=args.recorded, adopt_node=args.adopt_node)
    except OSError as error:
        raise QualError(f"recovery stopped: {error}. Read the kernel log, and try again.") from None
    if not said:
        print("nothing to recover")
    return 0
