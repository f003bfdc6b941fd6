"""A purge and hours of writes happen only when they are asked for."""

from types import SimpleNamespace

import pytest

from tests.runs import qualify
from tutti_qual.paths import SUITES_DIR
from tutti_qual.runner.plan import _order

FOLDER = SUITES_DIR / "destructive/performance"


@pytest.mark.slow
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
def test_steady_state_is_selected_only_on_request(tmp_path, words, count):
    output = qualify(tmp_path, FOLDER, "--collect-only", "-q", *words).output
    steady = ["test_steady_state" in line for line in output.splitlines() if "::" in line]
    assert steady and sum(steady) == count


def test_it_follows_every_other_measurement_through_either_access():
    def place(subject, *names):
        marks = {name: getattr(pytest.mark, name).mark for name in ("destructive", *names)}
        marks["subject"] = pytest.mark.subject(subject).mark
        return _order(SimpleNamespace(get_closest_marker=marks.get))

    measured = max(place("drive", "perf"), place("gpu", "perf"), place("drive", "stock"))
    assert (
        measured < place("drive", "steady", "stock") == place("drive", "steady") < place("module")
    )
