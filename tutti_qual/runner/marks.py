"""What a test's markers say: its suite, its subject, and its place among the rungs."""

import pytest

from tutti_qual.inventory.model import ACCESSES
from tutti_qual.paths import SUITES_DIR
from tutti_qual.reports.subjects import SUBJECTS, default_subject
from tutti_qual.runner.ids import qualified_id

SUITES = {
    "contract": "layouts, encodings and rules; needs no hardware and no root",
    "host": "the data paths on the HOST profile; needs no hardware and no root",
    "gpu": "needs a GPU",
    "safe": "needs root and a target; never binds, writes or changes another process's set-up",
    "destructive": "binds a scratch target and overwrites it",
}


def has(item: pytest.Item, name: str) -> bool:
    return item.get_closest_marker(name) is not None


def suite_of(item: pytest.Item) -> str:
    """The riskiest suite marker that the test carries, or an empty string."""
    return next((name for name in reversed(SUITES) if has(item, name)), "")


def subject_of(item: pytest.Item) -> str:
    if not (marker := item.get_closest_marker("subject")):
        names = {each.name for each in item.iter_markers()}
        return default_subject(qualified_id(item, SUITES_DIR), names)
    given = [*marker.args, *marker.kwargs.values()]
    if len(given) != 1 or given[0] not in SUBJECTS:
        raise pytest.UsageError(
            f"{item.nodeid} has the subject {given}. Give one of {', '.join(SUBJECTS)}."
        )
    return str(given[0])


def needs_target(item: pytest.Item) -> bool:
    return suite_of(item) in ("safe", "destructive")


def accesses_of(item: pytest.Item) -> set[str]:
    """Those that a host must be qualified with for the test to apply."""
    if not needs_target(item):
        return set()
    if has(item, "recheck"):
        return set(ACCESSES)
    if not has(item, "stock"):
        return {"snvme"}
    # One that the marker alone ties to the stock driver needs nothing, and runs on any host.
    given = getattr(item, "callspec", None)
    return {"stock"} if given and "access_name" in given.params else set()


def needs_host_alone(item: pytest.Item) -> bool:
    return has(item, "module_wide") or "drives" in getattr(item, "fixturenames", ())


def may_last_hours(item: pytest.Item) -> bool:
    return has(item, "soak") or has(item, "steady")


def uses_hardware(item: pytest.Item) -> bool:
    return needs_target(item) or has(item, "gpu")


def rung(item: pytest.Item) -> int:
    """The test's place in the order from safest to riskiest."""
    if has(item, "hazard"):
        return len(SUITES)
    return list(SUITES).index(suite_of(item) or "contract")
