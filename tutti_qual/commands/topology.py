"""Show how far each NVMe drive is from each GPU.

The status is 1 if this machine has no drive or no GPU.
"""

import argparse
import json
import sys

from tutti_qual.host.fabric import Fabric
from tutti_qual.host.machine import Machine
from tutti_qual.host.topology import as_table, survey


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    data = survey(Fabric.scan(Machine()))
    if args.json:
        print(json.dumps(data, indent=2))
    elif data["drives"] or data["gpus"]:
        print(as_table(data))
    missing = [name for key, name in (("drives", "NVMe drive"), ("gpus", "GPU")) if not data[key]]
    if missing:
        print(
            f"tutti-qual: no {' and no '.join(missing)} on this machine's PCI buses, so there are "
            "no distances. Compare with `lspci`; a VM or a sandbox may hide devices.",
            file=sys.stderr,
        )
    return 1 if missing else 0
