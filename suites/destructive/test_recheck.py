"""The stock driver goes first, so a drive that fails later could pass for a bad module."""

import pytest

from tutti_native.errors import DATA_CORRUPTION

from .ladder.round_trips import PAGE, RoundTrips

pytestmark = [
    pytest.mark.destructive,
    pytest.mark.stock,
    pytest.mark.recheck,
    pytest.mark.claim("drive-data"),
    pytest.mark.category(DATA_CORRUPTION),
]


def test_the_drive_still_keeps_data_after_snvme(access):
    with access.queues(2) as queues, RoundTrips(queues) as trips:
        trips.round_trips(16, PAGE, window=8)
        trips.round_trips(2, trips.writer.max_blocks * trips.block_size)
