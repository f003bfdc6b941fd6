"""When the controller and the module disagree about which queues exist."""

import pytest

from tutti_native.nvme.commands import AdminOpcode
from tutti_native.snvme import abi

from ...safe.conformance import ask, expect
from ...safe.conformance.holding import defect
from .controller import Passthrough, sysfs_entry
from .probes import disk_check, disk_write, free_qids, happens, rings, round_trip, serves_io

pytestmark = [pytest.mark.destructive, pytest.mark.once, pytest.mark.hazard, defect]

REJECTED = "an ADD whose second queue the controller rejects"


@pytest.fixture
def rejected_add(drive, queues, memory):
    """The answer to an ADD of two pairs while the second qid is taken, and those pairs."""
    if len(queues.info.user_qids) < 2:
        pytest.skip("this test needs two user queue ids")
    admin, taken, pairs = Passthrough.of(drive.bdf), queues.info.user_qids[1], rings(queues, 2)
    number, argument = abi.add_request(queues.group.id, pairs, queues.info.abi_version)
    admin.create_stray(AdminOpcode.CREATE_CQ, taken, memory())
    try:
        answer = ask.send(queues.device, number, argument)
    finally:
        if not admin.delete_stray(AdminOpcode.DELETE_CQ, taken):
            drive.allow_raw_changes()
    if answer == ask.OK and argument.out_pairs[1].qid in queues.info.user_qids[2:]:
        pytest.skip("this snvme steps round a qid that is taken, so no create fails")
    return answer, pairs


@pytest.mark.kernel_log(r"(?i)create")
def test_rejected_create_is_reported_as_an_errno(rejected_add):
    answer, _ = rejected_add
    expect.refused(answer, REJECTED)


@pytest.mark.kernel_log(r"(?i)create")
def test_rejected_create_undoes_the_earlier_pairs(queues, rejected_add):
    answer, pairs = rejected_add
    expect.that(REJECTED, answer != ask.OK, "a failure", "success")
    qids = [io.queue.qid for io in queues.attach(pairs)]
    expect.equal(f"the qids after {REJECTED}", qids, list(queues.info.user_qids[:2]))
    round_trip(queues)


def expect_live(state, after):
    happens(lambda: state.read_text() == "live\n")
    expect.equal(f"the controller's state after {after}", state.read_text().strip(), "live")


@pytest.mark.kernel_log(r"(?i)delete|reset")
def test_queues_lost_in_a_reset_can_be_destroyed_and_made_again(drive, queues):
    queues.add(1)
    write, state = disk_write(queues.info), sysfs_entry(drive.bdf) / "state"
    drive.allow_raw_changes()
    Passthrough.of(drive.bdf).reset()
    expect_live(state, "a reset")
    disk_check(queues.info, write)
    expect.accepted(ask.destroy_group(queues.device, queues.group.id), "DESTROY after a reset")
    expect_live(state, "that DESTROY")
    expect.equal("the free qids after that", free_qids(drive), list(queues.info.user_qids))
    serves_io(drive.open())
