"""Run the suites from any folder. Takes pytest's options; see `tutti-qual run --help`."""

import argparse
import os
import sys

from tutti_qual.runner.ids import PACKAGES_DIR, SUITES_DIR


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pytest_args", nargs=argparse.REMAINDER)


def run(args: argparse.Namespace) -> int:
    import pytest

    # The folder's own ini file and conftest belong to some other project.
    fixed = ["-p", "tutti_qual.fixtures.plugin", "-p", "no:cacheprovider", "-c", os.devnull]
    fixed += [f"--rootdir={PACKAGES_DIR}", f"--confcutdir={SUITES_DIR}", "--qualify"]
    sys.argv[0] = "tutti-qual run"
    return int(pytest.main([*fixed, *args.pytest_args]))
