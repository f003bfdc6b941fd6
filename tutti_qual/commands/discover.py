"""Print this host's inventory entry, with drives in use noted and none marked scratch."""

import argparse
import os
import socket
import sys

from tutti_native.errors import SetupError
from tutti_qual.host.discovery import ask_runtimes, draft
from tutti_qual.host.drives import describe
from tutti_qual.host.fabric import Fabric
from tutti_qual.host.machine import Machine
from tutti_qual.host.usage import uses


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(args: argparse.Namespace) -> int:
    status = 0
    try:
        fabric = Fabric.scan(Machine())
    except SetupError as error:  # a sandbox may hide the PCI buses and still offer a GPU
        print(f"tutti-qual: no drive can be listed: {error}", file=sys.stderr)
        status, fabric = 1, Fabric((), (), is_one_node=False)
    drives = [(describe(drive.bdf), uses(drive.bdf)) for drive in fabric.drives]
    print(draft(socket.gethostname(), fabric, drives, ask_runtimes(fabric)), end="")
    if drives and os.geteuid():
        print("tutti-qual: run this as root to see every use of a drive.", file=sys.stderr)
    return status
