"""The catalogue names tests that exist, and docs/checks.md says what it says."""

import re

from tests.conformance.checks_page import PAGE, ROOT, current
from tutti_qual.reports.defects import ANY_TEST, catalogue


def exists(test_id):
    path, _, name = test_id.partition("[")[0].partition("::")
    file = ROOT / "suites" / path
    return file.exists() and re.search(rf"def {name.rpartition('::')[2]}\(", file.read_text())


def test_the_catalogue_names_only_tests_that_exist():
    named = {test for defect in catalogue() for test in defect.tests} - {ANY_TEST}
    assert [test for test in named if not exists(test)] == []


def test_the_page_is_current():
    assert PAGE.read_text() == current(), "run `python -m tests.conformance.checks_page`"
