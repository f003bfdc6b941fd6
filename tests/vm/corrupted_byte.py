"""A ladder step during which one byte of the medium changes. test_bad_drives.py runs it."""

import pytest

from tutti_native.snvme import Device, UserQueues
from tutti_qual.suites.destructive.ladder import test_smoke_io as ladder
from tutti_qual.suites.destructive.ladder.round_trips import RoundTrips

from ..native.damage import after, flip_byte

pytestmark = [pytest.mark.destructive, pytest.mark.once, pytest.mark.vm_only]


def test_one_prp_with_a_corrupted_byte(bound: Device) -> None:
    with UserQueues(bound, 2) as queues, RoundTrips(queues) as rig:
        after(rig.writer, "run", lambda transfers: flip_byte(rig.info, transfers[0].lba + 3, 321))
        ladder.test_one_prp(rig)  # type: ignore[no-untyped-call]
