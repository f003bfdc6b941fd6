"""Build a run's overview, and each host's page, OCP stream and Allure report."""

import argparse
from pathlib import Path

from tutti_native.errors import QualError
from tutti_qual.reports.generator import ensure_generator
from tutti_qual.reports.layout import INDEX
from tutti_qual.reports.run import rebuild
from tutti_qual.reports.verdict import read_verdict


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="RUN", help="the run's folder")
    parser.add_argument(
        "--no-html", action="store_true", help="leave out the Allure reports, which need Java"
    )


def run(args: argparse.Namespace) -> int:
    read_verdict(args.folder)  # a mistyped path should not wait for a download
    try:
        if not args.no_html:
            ensure_generator()
    except QualError as error:
        folder, _ = rebuild(args.folder, html=False)
        raise QualError(
            f"{error}\nAll but the Allure reports are written: open {folder / INDEX}."
        ) from None
    folder, record = rebuild(args.folder, html=not args.no_html)
    print(f"{record.verdict}: {folder / INDEX}")
    return 0
