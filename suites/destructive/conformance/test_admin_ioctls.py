"""Linux's two admin ioctls on /dev/ssnvmeN. No capability bit tells of them, so they are tried."""

import struct
from typing import NamedTuple

import pytest

from tutti_native.nvme import identify
from tutti_native.nvme.admin import Controller
from tutti_native.nvme.commands import IDENTIFY_SIZE, AdminOpcode, Feature
from tutti_native.snvme import Device, HostBuffer

from ...safe.conformance import ask, expect
from ...safe.conformance.actors import as_nobody
from ...safe.conformance.holding import abi_rule
from .controller import Passthrough

pytestmark = [
    pytest.mark.destructive,
    pytest.mark.once,
    abi_rule,
    pytest.mark.needs("admin_ioctls"),
]

# How struct nvme_passthru_cmd and nvme_passthru_cmd64 both begin: opcode, nsid, addr, length, cdw10
REQUEST = struct.Struct("=B3xI16xQ4xII24x")
UNTOUCHED = b"\xa5"
INVALID_FIELD = 0x2


class Call(NamedTuple):
    name: str
    number: int
    result_at: int
    size: int

    def send(self, device: Device, opcode: int, cdw10: int, data: int = 0) -> tuple[str, bytes]:
        """The answer, and the result field with the byte that follows it."""
        request = REQUEST.pack(opcode, 0, data, IDENTIFY_SIZE if data else 0, cdw10)
        with HostBuffer(self.size + 1) as argument:
            result = slice(self.result_at, self.size + 1)
            argument.view[: len(request)] = request
            argument.view[result] = UNTOUCHED * (result.stop - result.start)
            return ask.send(device, self.number, argument.address), bytes(argument.view[result])

    def count_queues(self, device: Device) -> tuple[str, bytes]:
        """It changes nothing. Unlike Identify, no kernel lets a user without privilege send it."""
        return self.send(device, AdminOpcode.GET_FEATURES, Feature.NUMBER_OF_QUEUES)


CALLS = (
    Call("NVME_IOCTL_ADMIN_CMD", 0xC0484E41, 68, 72),
    Call("NVME_IOCTL_ADMIN64_CMD", 0xC0504E47, 72, 80),
)


@pytest.fixture
def lacks_admin_ioctls(bound):
    """A module that knows either number must serve both."""
    unknown = all(call.count_queues(bound)[0] in ask.UNKNOWN_CALL for call in CALLS)
    return "this snvme's device node does not take Linux's admin ioctls" if unknown else ""


def test_admin_ioctls_bring_data_from_the_nodes_own_controller(drive, bound, memory):
    for call in CALLS:
        data = memory()
        expect.accepted(call.send(bound, AdminOpcode.IDENTIFY, 1, data.address)[0], call.name)
        serial = identify.Controller.parse(bytes(data.view)).serial
        expect.equal(f"the serial from Identify by {call.name}", repr(serial), repr(drive.serial))


def test_admin_ioctls_fill_in_the_result_and_nothing_after_it(drive, bound):
    granted = Controller(Passthrough.of(drive.bdf).node).granted_queues()
    for call in CALLS:
        answer, result = call.count_queues(bound)
        expect.accepted(answer, call.name)
        seen = min(struct.unpack_from("<HH", result)) + 1
        expect.equal(f"the number of queues in the result of {call.name}", seen, granted)
        expect.equal(f"the byte after the result of {call.name}", result[-1:], UNTOUCHED)


def test_admin_ioctls_return_the_status_of_a_failed_command(bound):
    for call in CALLS:
        answer, _ = call.send(bound, AdminOpcode.GET_FEATURES, 0)
        right = answer.startswith("+") and int(answer, 16) & 0x7FF == INVALID_FIELD
        expect.that(f"{call.name} for a reserved feature", right, "the status 0x2", answer)


def test_admin_ioctls_refuse_a_bad_pointer(bound):
    unmapped = 4096  # below mmap_min_addr
    for call in CALLS:
        answer = ask.send(bound, call.number, None)
        expect.refused(answer, f"{call.name} with a null argument", "EFAULT")
        answer, _ = call.send(bound, AdminOpcode.IDENTIFY, 1, unmapped)
        expect.refused(answer, f"{call.name} with an unmapped buffer")


def test_admin_ioctls_need_privilege(bound):
    for call in CALLS:
        answer = as_nobody(lambda call=call: call.count_queues(Device(bound.index))[0])
        expect.denied(answer, call.name)


def test_admin_ioctls_are_refused_without_a_bind(drive):
    """After a bind, so that a module which still remembers that controller shows it."""
    for state, enter in (("no driver", drive.unbound), ("the nvme driver", drive.stock)):
        device = enter()
        answers = {call.name: call.count_queues(device)[0] for call in CALLS}
        expect.all_refused(answers, f"an admin ioctl while the drive has {state}")
