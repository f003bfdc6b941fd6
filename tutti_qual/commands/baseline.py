"""Print limits for each model of device, learnt from runs, for `--baseline FILE`."""

import argparse
from pathlib import Path

from tutti_qual.reports.layout import VERDICT
from tutti_qual.reports.learning import learn
from tutti_qual.reports.verdict import read_verdict


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", type=Path, nargs="+", metavar="RUN", help="a run's folder, or its verdict.json"
    )


def run(args: argparse.Namespace) -> int:
    # A run that is named twice must not vote twice.
    places = {(x / VERDICT if x.is_dir() else x).resolve(): x for x in args.runs}.values()
    print(learn([read_verdict(place) for place in places], ", ".join(map(str, places))), end="")
    return 0
