"""The snvme API without a module: memory, errors, and answers that our own module never gives."""

import ctypes
import errno
import os
import pickle
import termios

import pytest

from tutti_native.errors import ABI_MISMATCH, DeadlineError
from tutti_native.nvme import NvmeError, commands
from tutti_native.snvme import (
    HUGE_PAGE,
    AbiError,
    Control,
    Device,
    HostBuffer,
    Ioctl,
    MapKind,
    NotContiguousError,
    Result,
    SnvmeError,
    abi,
    raw,
)


class ScriptedDevice(Device):
    """Each ioctl is answered by the function filed under its number, which may return a Result."""

    def __init__(self, **answers):
        raw.Node.__init__(self, os.devnull)
        self.answers, self.sent = answers, []

    def ioctl(self, number, argument=None):
        self.sent.append(number)
        return self.answers.get(number.name, lambda _: None)(argument) or Result(0, 0)


def fills(**fields):
    def answer(argument):
        for name, value in fields.items():
            setattr(argument, name, value)

    return answer


def maps_to(*addresses):
    def answer(request):
        (ctypes.c_uint64 * len(addresses)).from_address(request.ioaddrs)[:] = addresses

    return answer


@pytest.mark.parametrize(("size", "huge"), [(1, False), (70000, False), (HUGE_PAGE + 1, True)])
def test_a_buffer_is_aligned_zeroed_and_given_back(size, huge):
    with HostBuffer(size, huge=huge) as buffer:
        assert buffer.address % (HUGE_PAGE if huge else 65536) == 0
        assert buffer.size >= size and buffer.view == bytes(buffer.size)
    buffer.close()
    with pytest.raises(ValueError, match="closed"):
        bytes(buffer.view)


def test_a_fork_does_not_part_a_buffer_from_its_pages():
    with HostBuffer(4096) as buffer:
        if not (child := os.fork()):
            buffer.view[0] = 7
            os._exit(0)
        os.waitpid(child, 0)
        assert buffer.view[0] == 7


def test_the_raw_level_passes_any_pointer_to_the_kernel():
    reader, writer = os.pipe()
    os.write(writer, b"abc")
    waiting = abi.u32(0)
    results = [str(raw.ioctl(reader, termios.FIONREAD, each)) for each in (waiting, None, 8)]
    os.close(reader), os.close(writer)
    assert (results, waiting[0]) == (["0", "EFAULT", "EFAULT"], 3)


def test_an_error_carries_its_errno_across_processes(tmp_path):
    with pytest.raises(SnvmeError, match=r"opening .*absent failed: ENOENT") as caught:
        Control(str(tmp_path / "absent"))
    assert pickle.loads(pickle.dumps(caught.value)).errno == errno.ENOENT


def test_a_positive_return_value_is_never_success():
    with (
        ScriptedDevice(SET_KERNEL_IOQ_CAP=lambda _: Result(16, 0)) as device,
        pytest.raises(AbiError, match=r"returned \+0x10") as caught,
    ):
        device.set_kernel_ioq_cap(1)
    assert caught.value.category == ABI_MISMATCH


def test_a_controllers_refusal_is_decoded():
    with ScriptedDevice(
        ADD_USER_QUEUE=lambda _: Result(0x4101, 0), RAW_ADMIN_CMD=fills(nvme_status=2)
    ) as device:
        with pytest.raises(NvmeError, match=r"invalid queue id \(0x4101, do not retry\)"):
            device.create_group().add_queues([(1, 2)])
        with pytest.raises(NvmeError, match="invalid field"):
            device.admin(commands.get_features(0))


@pytest.mark.parametrize(
    ("size", "number"), [(16, Ioctl.ADD_USER_QUEUE_V1), (32, Ioctl.ADD_USER_QUEUE)]
)
def test_each_abi_version_gets_its_own_request(size, number):
    answers = {"CREATE_QUEUE_GROUP": fills(max_queues=size)}
    answers[number.name] = fills(out_pairs=[(0x1128, 0x112C, 37)])
    with ScriptedDevice(**answers) as device, device.create_group() as group:
        assert group.add_queues([(1, 2)]) == [(37, 0x1128, 0x112C, 1, 2)]
        with pytest.raises(ValueError, match=f"holds {size}"):
            group.add_queues([(1, 2)] * (size + 1))


@pytest.mark.parametrize(
    ("disk", "version", "error"),
    [(b"snvme0n1", 0, AbiError), (b"snvme0n1", 3, AbiError), (b"nvme0n1", 2, DeadlineError)],
)
def test_an_unknown_abi_or_the_stock_disk_is_not_ready(disk, version, error):
    with (
        ScriptedDevice(GET_DEV_INFO=fills(disk_name=disk, abi_version=version)) as device,
        pytest.raises(error),
    ):
        device.wait_ready(0.01)


def test_a_partly_filled_map_is_undone_before_the_drive_can_use_it():
    with ScriptedDevice(MAP_HOST_MEMORY=maps_to(0x5000)) as device:
        with pytest.raises(AbiError, match="no bus address for page 1 of 2"):
            device.allocate(8192)
        assert device.sent[-1] == Ioctl.UNMAP_HOST_MEMORY


def test_a_ring_with_descending_bus_addresses_is_refused():
    with ScriptedDevice(MAP_HOST_MEMORY=maps_to(0x6000, 0x5000)) as device:
        with device.create_group() as group, pytest.raises(NotContiguousError, match="iommu=pt"):
            group.host_ring(8192, MapKind.RING_SQ)
        assert device.sent.count(Ioctl.UNMAP_HOST_MEMORY) == 1


def test_a_map_that_went_with_its_group_is_not_unmapped_again():
    with ScriptedDevice(MAP_HOST_MEMORY=maps_to(0x5000)) as device:
        with device.create_group() as group:
            ring = group.host_ring(4096, MapKind.RING_CQ)
        ring.close()
        assert device.sent[-1] == Ioctl.DESTROY_QUEUE_GROUP
