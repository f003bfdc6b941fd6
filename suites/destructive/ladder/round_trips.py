"""A round trip that two queues and the kernel's block device must all agree on."""

import os

from tutti_native.direct import DirectFile
from tutti_native.nvme import Opcode, Region, Transfer, pattern
from tutti_native.nvme.region import view
from tutti_native.resource import Resource
from tutti_qual.access.base import Queues
from tutti_qual.access.spans import scratch_span

from ...common.expect import expect

PAGE = 4096


class RoundTrips(Resource):
    """Sizes are in bytes. Each trip takes the next unused blocks."""

    def __init__(self, queues: Queues) -> None:
        self.queues, self.info = queues, queues.info
        self.writer, self.reader = queues[0], queues[1]
        self.block_size = self.info.block_size
        self._free = scratch_span(self.info, 64 << 20)
        self.disk = DirectFile(self.info.disk, self.block_size, os.O_RDWR)

    def take(self, size: int) -> tuple[int, int]:
        """The first LBA and the number of blocks."""
        blocks = size // self.block_size
        taken, self._free = self._free[:blocks], self._free[blocks:]
        if len(taken) < blocks:
            raise ValueError(f"{self.info.disk} is too small for this test")
        return taken.start, blocks

    def round_trips(
        self,
        count: int,
        size: int,
        *,
        offset: int = 0,
        sgl: bool = False,
        window: int = 1,
        buffers: tuple[Region, Region] | None = None,
    ) -> None:
        """Write `count` commands of `size` on one queue, and read them back on the other."""
        length = count * size
        room = offset + length + PAGE
        source, sink = buffers or (self.queues.allocate(room), self.queues.allocate(room))
        lba, blocks = self.take(length + 2 * self.block_size)
        lba, blocks = lba + 1, blocks - 2
        fences = {at: self.disk.write_pattern(at, 1) for at in (lba - 1, lba + blocks)}
        write = pattern.new_write()
        pattern.fill(view(source, offset, length), lba, self.block_size, write)
        pattern.poison(view(sink))

        for io, transfer in (
            (self.writer, Transfer(Opcode.WRITE, lba, blocks, source, offset)),
            (self.reader, Transfer(Opcode.READ, lba, blocks, sink, offset)),
        ):
            io.run([transfer], sgl=sgl, per_command=size // self.block_size, window=window)

        what = f"read on {self.reader.name}"
        pattern.check(view(sink, offset, length), lba, self.block_size, write, what)
        around = bytes(view(sink, 0, offset)) + bytes(view(sink, offset + length))
        changed = len(around) - around.count(pattern.POISON)
        expect(f"the bytes that a {what} changed outside its buffer", changed, 0)
        self.disk.check_pattern(write, lba, blocks)
        for at, fence in fences.items():
            self.disk.check_pattern(fence, at, 1)

    def close(self) -> None:
        self.disk.close()
