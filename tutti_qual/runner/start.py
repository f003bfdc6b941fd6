"""Starts pytest on the suites, from any folder."""

import os
from collections.abc import Sequence

import pytest

from tutti_native.cache import cache_dir, digest
from tutti_qual.paths import PACKAGES_DIR, SUITES_DIR


def run_suites(words: Sequence[str]) -> int:
    # The folder's own ini file and conftest belong to some other project.
    fixed = ["-p", "tutti_qual.fixtures.plugin", "-c", os.devnull]
    fixed += ["-o", f"cache_dir={cache_dir() / 'pytest' / digest(os.getcwd())}"]  # for --lf
    fixed += [f"--rootdir={PACKAGES_DIR}", f"--confcutdir={SUITES_DIR}", "--qualify"]
    return int(pytest.main([*fixed, *words]))
