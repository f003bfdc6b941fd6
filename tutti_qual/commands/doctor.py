"""Check that this host is ready, and list every problem with its cure.

It changes nothing. The status is 1 if there is a problem.
"""

import argparse
import json
import os
import socket
from dataclasses import replace
from pathlib import Path

from tutti_native.errors import SetupError
from tutti_native.pci import Bdf
from tutti_qual.host.doctor.checks import examine
from tutti_qual.host.doctor.finding import Scope, Status
from tutti_qual.host.doctor.summary import as_data, as_text
from tutti_qual.inventory.hosts import choose_hosts
from tutti_qual.inventory.model import Host, Target


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--tgt", action="append", default=[], metavar="BDF", help="only this drive; repeatable")
    add("--module-dir", type=Path, metavar="DIR", help="prebuilt .ko files that a run would load")
    add("--gds-dir", type=Path, action="append", metavar="DIR", help="examine its mount for GDS")
    add("--inventory", type=Path, metavar="FILE", help="take drives and module from an entry")
    add("--host", metavar="NAME", help="that entry; by default, the one named like this machine")
    add("--strict", action="store_true", help="also exit 1 on a warning or an unknown")
    add("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    targets = tuple(Target(Bdf.parse(text)) for text in args.tgt)
    host = _entry(args)
    host = replace(host, targets=targets or host.targets).with_gds_dirs(args.gds_dir or ())
    findings = examine(Scope(host, _kernel_ioq_cap()))
    print(json.dumps(as_data(findings), indent=2) if args.json else as_text(findings))
    statuses = {finding.status for _, finding in findings}
    return int(statuses != {Status.OK} if args.strict else Status.PROBLEM in statuses)


def _entry(args: argparse.Namespace) -> Host:
    names = [args.host] if args.host else []
    given = argparse.Namespace(**{**vars(args), "host": names}, vm_kernel=None, module_param=[])
    host, *others = choose_hosts(given, built_in_vm=False)
    own = socket.gethostname()
    if host.vm and not others:
        raise SetupError(
            f"{host.name} is a VM, which doctor cannot examine from outside. A run with "
            "`--level check` reports its findings."
        )
    if others or (host.ssh and host.name not in (own, own.partition(".")[0])):
        raise SetupError(
            f"doctor examines only the machine that it runs on, and {args.host or host.name} is "
            "not this one. Run it there; a test run also puts each host's findings in its report."
        )
    return host


def _kernel_ioq_cap() -> int | None:
    text = os.environ.get("SNVME_TEST_KERNEL_IOQ_CAP", "").strip()
    if text and not text.isdecimal():
        raise SetupError(f"SNVME_TEST_KERNEL_IOQ_CAP is {text!r}. Set a whole number, or unset it.")
    return int(text) if text else None
