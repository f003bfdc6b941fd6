"""Check an inventory file, and show what it was read as."""

import argparse
import json
import sys
from collections.abc import Iterable
from pathlib import Path

from tutti_qual.inventory.loader import load_inventory
from tutti_qual.inventory.model import Host
from tutti_qual.inventory.normalise import normalise


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="the inventory")
    parser.add_argument("--json", action="store_true", help="print it normalised, as JSON")


def run(args: argparse.Namespace) -> int:
    inventory = load_inventory(args.file)
    if args.json:
        text = json.dumps(normalise(inventory), indent=2, ensure_ascii=False)
        sys.stdout.buffer.write(f"{text}\n".encode())  # JSON is UTF-8 in any locale
        return 0
    count = len(inventory.hosts)
    print(f"{args.file}: valid, {count} host{'' if count == 1 else 's'}")
    for host in inventory.hosts.values():
        print(f"{host.name}: {_summary(host)}")
        for target in host.targets:
            use = "SCRATCH: may be overwritten" if target.scratch else "read-only"
            print(f"  {target.bdf}  {target.serial or 'no serial'}  {use}")
    for name in _unknown_limits(inventory.hosts.values()):
        print(f"note: no built-in test measures {name}. Unless one of yours does, its limit fails.")
    return 0


def _unknown_limits(hosts: Iterable[Host]) -> list[str]:
    names: set[str] = set()
    for host in hosts:
        names.update(host.limits, *(target.limits for target in host.targets))
    if not names:
        return []
    from tutti_qual.runner.measurement_names import can_be_measured  # it imports the suites

    return sorted(name for name in names if not can_be_measured(name))


def _summary(host: Host) -> str:
    if host.vm:
        parts = ["VM", f"drives: {len(host.vm.drives) or 'built-in'}"]
    else:
        parts = [f"ssh {host.ssh}" if host.ssh else "this machine"]
    if host.disposable:
        parts.append("disposable")
    counted = {"GPUs": host.gpus, "limits": host.limits, "waivers": host.waivers}
    return ", ".join(parts + [f"{name}: {len(items)}" for name, items in counted.items() if items])
