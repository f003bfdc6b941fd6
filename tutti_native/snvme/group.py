"""Queue groups, their rings and their user queues."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from tutti_native.nvme.status import NvmeError
from tutti_native.resource import Resource
from tutti_native.snvme import abi
from tutti_native.snvme.abi import DEVICE_PAGE, HOST_PAGE, Ioctl, MapKind
from tutti_native.snvme.errors import NotContiguousError
from tutti_native.snvme.mapping import Mapping
from tutti_native.snvme.memory import HUGE_PAGE, HostBuffer, round_up

if TYPE_CHECKING:
    from tutti_native.snvme.device import Device

SQ_ENTRY, CQ_ENTRY = 64, 16


class UserQueue(NamedTuple):
    qid: int
    sq_doorbell_offset: int
    cq_doorbell_offset: int
    sq_address: int
    cq_address: int


class QueueGroup(Resource):
    """Closing it deletes its queues, then releases its ring maps and frees its rings."""

    def __init__(self, device: "Device") -> None:
        argument = abi.new("nvm_ioctl_queue_group")
        device.call(Ioctl.CREATE_QUEUE_GROUP, argument)
        self.device = device
        self.id: int = argument.group_id
        self.max_queues: int = argument.max_queues
        # Device info needs a bind and a group does not, so the group's size tells the version.
        self.abi_version = 1 if self.max_queues == abi.PAIRS_PER_GROUP[1] else 2
        self.maps: list[Mapping] = []
        self.closed = False
        self._buffers: list[HostBuffer] = []
        self._spare = range(0)  # what is left of the newest huge page

    def host_ring(self, size: int, kind: int) -> Mapping:
        """Allocate a zeroed ring that is contiguous on the bus, and map it into this group."""
        ring = self.device.map_host(self._ring_memory(size), -(-size // HOST_PAGE), kind, self)
        if not ring.contiguous:
            ring.close()
            raise NotContiguousError(
                f"a ring of {size} bytes is not contiguous on the bus. Reserve huge pages "
                "(`sysctl vm.nr_hugepages=16`). If an IOMMU scatters them all the same, boot with "
                "iommu=pt, or use one-page rings: --module-param io_queue_depth=64."
            )
        return ring

    def host_rings(self, depth: int) -> tuple[int, int]:
        """The addresses of a new SQ and CQ, ready for `add_queues`."""
        sq = self.host_ring(depth * SQ_ENTRY, MapKind.RING_SQ)
        return sq.address, self.host_ring(depth * CQ_ENTRY, MapKind.RING_CQ).address

    def _ring_memory(self, size: int) -> int:
        if size <= HOST_PAGE:
            self._buffers.append(HostBuffer(size))
            return self._buffers[-1].address
        size = round_up(size, DEVICE_PAGE)
        if len(self._spare) < size:
            huge = HostBuffer(max(size, HUGE_PAGE), huge=True)
            self._buffers.append(huge)
            self._spare = range(huge.address, huge.address + huge.size)
        address, self._spare = self._spare.start, self._spare[size:]
        return address

    def add_queues(self, pairs: Sequence[tuple[int, int]]) -> list[UserQueue]:
        """Create a queue pair on each (SQ address, CQ address): all of them, or none."""
        limit = abi.PAIRS_PER_GROUP[self.abi_version]
        if len(pairs) > limit:
            raise ValueError(f"a group holds {limit} queue pairs, not {len(pairs)}")
        number, argument = abi.add_request(self.id, pairs, self.abi_version)
        result = self.device.ioctl(number, argument)
        what = f"ADD_USER_QUEUE({len(pairs)} pairs, group {self.id}) on {self.device.path}"
        if result.value > 0:  # how Tutti's module passes on the controller's refusal
            raise NvmeError(what, result.value)
        result.check(what)
        return [
            UserQueue(made.qid, made.sq_doorbell_offset, made.cq_doorbell_offset, *rings)
            for rings, made in zip(pairs, argument.out_pairs, strict=False)
        ]

    def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        try:
            if self.device.fd >= 0:
                self.device.destroy_group(self.id)
        finally:
            for mapping in self.maps:
                mapping.forget()
            for buffer in self._buffers:
                buffer.close()
