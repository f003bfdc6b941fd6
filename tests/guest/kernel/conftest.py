import pytest

from tutti_qual.suites.destructive.conformance.probes import queues
from tutti_qual.suites.safe.conformance.holding import keep, memory, page

__all__ = ["keep", "memory", "page", "queues"]


@pytest.fixture
def on_stock(drive):
    """The drive under nvme. Bind it with `control`: the guard would refuse before the module."""
    drive.stock()
    drive.allow_raw_changes()
    return drive
