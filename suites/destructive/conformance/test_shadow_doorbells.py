"""A controller that offers Doorbell Buffer Config."""

import pytest

from tutti_native.nvme.pair import NoCompletionError

from ...safe.conformance import expect
from ...safe.conformance.holding import defect
from .controller import Passthrough
from .probes import round_trip

pytestmark = [pytest.mark.destructive, pytest.mark.shadow_doorbells, defect]


def test_user_queues_complete_on_a_drive_with_shadow_doorbells(drive, queues):
    offered = Passthrough.of(drive.bdf).controller().shadow_doorbells
    expect.that("Identify", offered, "shadow doorbells", "none, so the test would prove nothing")
    # Once they are on, the controller stops listening to the registers that user queues ring.
    try:
        round_trip(queues, *queues.add(1) * 3)
    except NoCompletionError:
        what = "a command on a user queue of a drive that offers shadow doorbells"
        seen = f"none in {queues.timeout:g} s"
        raise expect.MismatchError(f"{what}: expected a completion, saw {seen}") from None
