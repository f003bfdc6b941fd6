"""Build the overview and each host's Allure report for a run."""

import argparse
from pathlib import Path

from tutti_qual.reports.generator import ensure_generator
from tutti_qual.reports.layout import INDEX
from tutti_qual.reports.run import rebuild
from tutti_qual.reports.verdict import read_verdict


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="RUN", help="the run's folder")


def run(args: argparse.Namespace) -> int:
    read_verdict(args.folder)  # a mistyped path should not wait for a download
    ensure_generator()
    folder, record = rebuild(args.folder)
    print(f"{record.verdict}: {folder / INDEX}")
    return 0
