"""A purge and hours of writes happen only when they are asked for."""

import pytest

from tests.runs import qualify
from tutti_qual.paths import SUITES_DIR

pytestmark = pytest.mark.slow

FOLDER = SUITES_DIR / "destructive/performance"


@pytest.mark.parametrize(
    ("words", "count"),
    [
        (["-m", "destructive"], 0),
        (["--level=accept"], 0),
        (["--level=burn-in"], 2),
        (["--steady=60"], 2),
        (["-m", "steady or soak"], 2),
        (["-k", "kv_cache"], 1),
    ],
)
def test_steady_state_is_selected_only_on_request_and_comes_last(tmp_path, words, count):
    output = qualify(tmp_path, FOLDER, "--collect-only", "-q", *words).output
    steady = ["test_steady_state" in line for line in output.splitlines() if "::" in line]
    assert steady and sum(steady) == count and steady == sorted(steady)
