"""A controller that offers Doorbell Buffer Config."""

import pytest

from ...safe.conformance.holding import defect
from .controller import Passthrough
from .probes import round_trip

pytestmark = [pytest.mark.destructive, pytest.mark.shadow_doorbells, defect]


def test_user_queues_complete_on_a_drive_with_shadow_doorbells(drive, queues):
    offered = Passthrough.of(drive.bdf).controller().shadow_doorbells
    assert offered, "this drive does not offer shadow doorbells, so the test would prove nothing"
    # Once they are on, the controller stops listening to the registers that user queues ring.
    round_trip(queues, *queues.add(1) * 3)
