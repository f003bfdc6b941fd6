"""Starts pytest on the suites, from any folder."""

import os
import shlex
import sys
from collections.abc import Sequence

import pytest

from tutti_native.cache import cache_dir, digest
from tutti_qual.paths import PACKAGES_DIR, SUITES_DIR
from tutti_qual.runner.resume import whole_command


def run_suites(words: Sequence[str]) -> int:
    if (status := resume_alone(words)) is not None:
        return status
    # The folder's own ini file and conftest belong to some other project.
    fixed = ["-p", "tutti_qual.fixtures.plugin", "-c", os.devnull]
    fixed += ["-o", f"cache_dir={cache_dir() / 'pytest' / digest(os.getcwd())}"]  # for --lf
    fixed += [f"--rootdir={PACKAGES_DIR}", f"--confcutdir={SUITES_DIR}", "--qualify"]
    return int(pytest.main([*fixed, *words]))


def resume_alone(words: Sequence[str]) -> int | None:
    """If `--resume` is given without the run's command, run that command where it ran before."""
    here = os.getcwd()
    try:
        if not (command := whole_command(words)):
            return None
        program, words, folder = command
        if not os.path.isdir(folder):
            raise pytest.UsageError(
                f"the run was started in {folder}, which is gone. Give its whole command, "
                "with --resume added."
            )
    except pytest.UsageError as error:
        print(f"ERROR: {error}", file=sys.stderr)
        return int(pytest.ExitCode.USAGE_ERROR)
    print(f"resuming in {folder}, with: {shlex.join(words)}")
    os.chdir(folder)
    try:
        return int(pytest.main(list(words))) if program == "pytest" else run_suites(words)
    finally:
        os.chdir(here)
