"""What the runner and the fixtures share: the keys of a configuration's stash, and defaults."""

from typing import TYPE_CHECKING

import pytest

from tutti_qual.recorder import Recorder
from tutti_qual.site import Site

if TYPE_CHECKING:
    from tutti_qual.drive.session import DriveSession
    from tutti_qual.reports.run import Run


TEST_SECONDS = 300

NO_ASSERTS = (
    "Python is skipping assert statements, so a failing test would pass. "
    "Run it without -O, and unset PYTHONOPTIMIZE."
)

DRIVE_SESSION: "pytest.StashKey[DriveSession]" = pytest.StashKey()
RUN: "pytest.StashKey[Run]" = pytest.StashKey()  # in the supervisor, once it has a folder
SITE = pytest.StashKey[Site]()
PARALLEL_TARGETS = pytest.StashKey[int]()  # 0 leaves it to each host
OPTIONS = pytest.StashKey[dict[str, bytes]]()  # as the user gave them
RECORDER = pytest.StashKey[Recorder]()


def recorder_of(config: pytest.Config) -> Recorder:
    return config.stash.setdefault(RECORDER, Recorder())
