"""docs/checks.md names the conformance tests that exist, and all of them."""

import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ("safe/conformance", "destructive/conformance", "destructive/peer")
PAGE = ROOT / "docs/checks.md"


def defined():
    files = [file for folder in FOLDERS for file in (ROOT / "suites" / folder).glob("test_*.py")]
    return Counter(
        x for file in files for x in re.findall(r"(?m)^def (test_\w+)", file.read_text())
    )


def test_page_names_every_test_and_no_other():
    assert set(re.findall(r"`(test_\w+)`", PAGE.read_text())) == set(defined())


def test_names_are_unique_so_that_the_page_needs_no_paths():
    assert [name for name, count in defined().items() if count > 1] == []
