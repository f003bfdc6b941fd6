"""A controller that offers Doorbell Buffer Config."""

import pytest

from ...safe.conformance import expect
from ...safe.conformance.holding import defect
from .controller import Passthrough
from .probes import expect_completions

pytestmark = [pytest.mark.destructive, pytest.mark.shadow_doorbells, defect]


def test_user_queues_complete_on_a_drive_with_shadow_doorbells(drive, queues):
    offered = Passthrough.of(drive.bdf).controller().shadow_doorbells
    expect.that("Identify", offered, "shadow doorbells", "none, so the test would prove nothing")
    # Once they are on, the controller stops listening to the registers that user queues ring.
    what = "a command on a user queue of a drive that offers shadow doorbells"
    expect_completions(queues, what, *queues.add(1) * 3)
