"""Tests that test_health.py runs in its guest."""

import json

import pytest

from tutti_native.process import run, which
from tutti_qual.host.drives import describe

pytestmark = pytest.mark.vm_only

SECRET = b"a user's own words"


@pytest.mark.destructive
@pytest.mark.once
@pytest.mark.perf
def test_ocps_count_follows_writes(access, controller):
    with access.queues(1) as queues:
        before = controller.extended_health().media_bytes_written
        queues[0].write_pattern(32768, 8, queues.allocate(4096))
        log = controller.extended_health()
        words = [which("nvme"), "ocp", "smart-add-log", controller.node, "-o", "json"]
        theirs = json.loads(run(words, timeout=300).stdout)["Physical media units written"]
    assert before < log.media_bytes_written == theirs["lo"]


@pytest.mark.destructive
@pytest.mark.stock
def test_a_warning_drive_leaves_the_bus(controller, bdf):
    if controller.smart().critical_warning:
        disk = describe(bdf).namespaces[0].path
        with disk.open("wb") as file:
            file.write(SECRET * 200)
        (bdf.sysfs / "remove").write_text("1")
        assert bytes(len(SECRET)) == SECRET
