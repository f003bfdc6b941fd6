"""Show new failures, changed measurements and changed environment between two runs."""

import argparse
import itertools
import json
from pathlib import Path

from tutti_native.errors import QualError
from tutti_qual.reports.compare import NEW_FAILURES, NO_LONGER_RUN, compare
from tutti_qual.reports.verdict import read_verdict


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, help="the earlier run's folder, or its verdict.json")
    parser.add_argument("new", type=Path, help="the later run's")
    parser.add_argument(
        "--threshold",
        type=float,
        default=5,
        metavar="PERCENT",
        help="leave out measurements that moved by no more than this (default: 5)",
    )
    parser.add_argument("--json", action="store_true", help="print the changes as JSON")
    parser.add_argument(
        "--check", action="store_true", help="exit 1 if a test newly fails or no longer runs"
    )


def run(args: argparse.Namespace) -> int:
    if not args.threshold >= 0:
        raise QualError(f"--threshold is {args.threshold}. Give a percentage of 0 or more.")
    old, new = read_verdict(args.old), read_verdict(args.new)
    changes = compare(old, new, args.threshold / 100)
    if args.json:
        print(json.dumps([vars(change) for change in changes], indent=2))
    else:
        print(f"Verdict: {old.verdict} -> {new.verdict}" + ("" if changes else "\nNo changes."))
        for kind, group in itertools.groupby(changes, lambda change: change.kind):
            print(f"\n{kind}", *group, sep="\n  ")
    lost = any(change.kind in (NEW_FAILURES, NO_LONGER_RUN) for change in changes)
    return int(args.check and (lost or not old.hosts.keys() <= new.hosts.keys()))
