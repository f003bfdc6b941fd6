"""What the runner and the fixtures share: the keys of a configuration's stash, and defaults."""

import pytest

from tutti_qual.recorder import Recorder
from tutti_qual.site import Site

TEST_SECONDS = 300

NO_ASSERTS = (
    "Python is skipping assert statements, so a failing test would pass. "
    "Run it without -O, and unset PYTHONOPTIMIZE."
)

SITE = pytest.StashKey[Site]()
PARALLEL_TARGETS = pytest.StashKey[int]()
RECORDER = pytest.StashKey[Recorder]()


def recorder_of(config: pytest.Config) -> Recorder:
    return config.stash.setdefault(RECORDER, Recorder())
