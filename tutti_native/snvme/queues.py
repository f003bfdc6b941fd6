"""User queues that are ready for I/O: a group, its rings, BAR0 and the engine, in one."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from tutti_native.nvme.blockio import BlockIo
from tutti_native.nvme.pair import TIMEOUT, QueuePair
from tutti_native.resource import Resource
from tutti_native.snvme.device import Device
from tutti_native.snvme.mapping import Mapping

LIST_BYTES = 32 << 10  # per queue
# A drive with no limit of its own still has to fit its longest pointer list in LIST_BYTES.
MAX_TRANSFER = 4 << 20


class UserQueues(Resource):
    """`count` queue pairs on a bound device, each a `BlockIo` on namespace 1: `queues[0].read`.

    Closing deletes the queues first and frees memory last, so it is safe with commands in flight.
    """

    def __init__(self, device: Device, count: int = 1, *, timeout: float = TIMEOUT) -> None:
        self.device, self.timeout = device, min(timeout, device.completion_limit)
        self.info = device.wait_ready()
        device.require_plain_format(self.info)
        self._ios: list[BlockIo] = []
        with ExitStack() as stack:
            self._memory = stack.enter_context(ExitStack())
            self.group = stack.enter_context(device.create_group())
            self.bar = stack.enter_context(device.map_bar0(self.info.bar0_size, writable=True))
            if count:
                self.add(count)
            self._stack = stack.pop_all()

    def allocate(self, size: int, *, huge: bool = False) -> Mapping:
        """A DATA map that lives until the queues are gone."""
        return self._memory.enter_context(self.device.allocate(size, huge=huge))

    def add(self, count: int) -> list[BlockIo]:
        """More pairs, on new host rings."""
        return self.attach([self.group.host_rings(self.info.q_depth) for _ in range(count)])

    def attach(self, rings: Sequence[tuple[int, int]]) -> list[BlockIo]:
        """More pairs, on (SQ, CQ) addresses that are mapped in `group`, the CQ zeroed."""
        added = []
        for made in self.group.add_queues(rings):
            queue = QueuePair(
                sq=made.sq_address,
                cq=made.cq_address,
                sq_doorbell=self.bar.at(made.sq_doorbell_offset),
                cq_doorbell=self.bar.at(made.cq_doorbell_offset),
                depth=self.info.q_depth,
                qid=made.qid,
                timeout=self.timeout,
                name=f"{self.info.disk_name} queue {made.qid}",
            )
            io = BlockIo(
                queue,
                self.allocate(LIST_BYTES),
                block_size=self.info.block_size,
                max_transfer=min(self.info.max_data_size, MAX_TRANSFER),
            )
            added.append(io)
            self._ios.append(io)
        return added

    def __getitem__(self, index: int) -> BlockIo:
        return self._ios[index]

    def __iter__(self) -> Iterator[BlockIo]:
        return iter(self._ios)

    def __len__(self) -> int:
        return len(self._ios)

    def close(self) -> None:
        for io in self._ios:
            io.queue.retire("it was deleted")
        self._stack.close()
