"""What a test is about, where it does not say so itself."""

from collections.abc import Container

# In the order in which they run within a rung: a lab's drives before the module's odd corners.
SUBJECTS = ("setup", "drive", "gpu", "module", "port")

_BY_PLACE = {
    "safe/conformance/": "module",
    "safe/ladder/": "module",
    "safe/test_device_memory.py::test_standin": "module",
    "destructive/conformance/": "module",
    "destructive/peer/": "module",
    "destructive/ladder/test_smoke_bind.py": "module",
}
_BY_MARKER = {  # the first that a test carries
    "hazard": "module",
    "gpu": "gpu",
    "perf": "drive",
    "soak": "drive",
    "steady": "drive",
    "module_wide": "module",
    "shadow_doorbells": "module",
    "safe": "drive",
    "destructive": "drive",
    "host": "port",
    "contract": "port",
}


def default_subject(test_id: str, markers: Container[str]) -> str:
    """By the test's place under suites/, else by its markers. With none, it checks the host."""
    by_place = (subject for place, subject in _BY_PLACE.items() if test_id.startswith(place))
    by_marker = (subject for marker, subject in _BY_MARKER.items() if marker in markers)
    return next(by_place, "") or next(by_marker, "setup")
