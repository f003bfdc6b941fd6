"""Run the suites from any folder. Takes pytest's options; see `tutti-qual run --help`."""

import argparse
import sys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pytest_args", nargs=argparse.REMAINDER)


def run(args: argparse.Namespace) -> int:
    from tutti_qual.runner.start import run_suites  # pytest is slow to import, and help needs none

    sys.argv[0] = "tutti-qual run"
    return run_suites(args.pytest_args)
