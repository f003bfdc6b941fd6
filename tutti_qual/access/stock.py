"""The drive left with the kernel's own driver, and reached through io_uring or Linux AIO."""

from collections.abc import Sequence
from pathlib import Path

from tutti_native.nvme.metrics import Shape
from tutti_native.nvme.region import PAGE
from tutti_native.nvme.streams import Stream
from tutti_native.snvme.queues import MAX_TRANSFER
from tutti_native.stock import Engine, StockDisk, StockQueues
from tutti_qual.access.base import DriveAccess
from tutti_qual.access.streamed import StreamedIo
from tutti_qual.host.drives import BlockDevice, Drive, attribute, describe
from tutti_qual.inventory.model import SOURCES

_USUAL_DEPTH = 1024
_BULK = 128 << 10


class StockTimedIo(StreamedIo):
    def __init__(
        self, info: StockDisk, cpus: Sequence[int], *, emulated: bool, queues: int, span: int = 0
    ) -> None:
        largest = Shape("", info.max_data_size, info.q_depth - 1, queues)
        super().__init__(info, cpus, emulated, span, largest)
        self.queues = StockQueues(info, 0)

    def streams(
        self, shape: Shape, *, write: int | None = None, seed: int = 0, sgl: bool = False
    ) -> list[Stream]:
        """Each gets a new queue, since a queue pins one buffer for good."""
        # Bandwidth is measured as a program on this driver would get it. A check, and the figure
        # for a small command, need each command to reach the drive as it is.
        merge = write is None and not shape.random and shape.size >= _BULK and shape.depth > 1
        ios = self.queues.add(shape.queues, shape.depth + 1, merge=merge)
        allocate = self.queues.allocate
        made = []
        for index, (io, span) in enumerate(zip(ios, self.shares(shape.queues), strict=True)):
            made.append(Stream(io, allocate, shape, span, write=write, seed=seed << 6 | index))
            if not merge:  # 6.1 keeps a registered buffer as single pages, which merge less far
                io.pin(made[-1].data, made[-1].struct.data_stride, shape.depth)
        return made

    def flush(self) -> None:
        self.queues[0].flush()

    def close(self) -> None:
        self.queues.close()


class StockAccess(DriveAccess):
    name, source, alignment = "stock", SOURCES["stock"], PAGE

    def disk(self) -> StockDisk:
        disk = self.drive.hold()
        drive = describe(self.bdf)
        # A buffer that starts within a page needs one more segment than its length suggests.
        limits = (
            _limit(disk, "max_hw_sectors_kb") << 10,
            (_limit(disk, "max_segments") - 1) * PAGE,
        )
        size = 1 << min(MAX_TRANSFER, *limits).bit_length() - 1
        entries = int(attribute(f"{drive.controller}/sqsize") or _USUAL_DEPTH) + 1
        return StockDisk(
            str(disk.path),
            disk.block_size,
            size,
            min(entries, _USUAL_DEPTH),
            self.drive.namespaces.tested.nsid,
            self._generic_node(drive, disk),
            bool(_limit(disk, "io_poll")),
        )

    def _generic_node(self, drive: Drive, disk: BlockDevice) -> str:
        """Only the block layer supplies the metadata that some formats need with each block."""
        name = disk.name.replace("nvme", "ng")
        plain = not self.drive.namespaces.tested.metadata
        return f"/dev/{name}" if plain and name in (x.name for x in drive.characters) else ""

    def has_other_paths(self) -> bool:
        """Whether the disk is a multipath head with a choice of controllers."""
        subsystem, _, namespace = self.drive.hold().name.rpartition("n")
        return len(list(Path("/sys/block").glob(f"{subsystem}c*n{namespace}"))) > 1

    def engine(self) -> Engine:
        with self.queues(0) as queues:
            return queues.engine

    def queues(self, count: int, depth: int | None = None) -> StockQueues:
        info = self.disk()
        return StockQueues(info._replace(q_depth=min(depth or info.q_depth, info.q_depth)), count)

    def timed(self, cpus: Sequence[int], queues: int, span: int = 0) -> StockTimedIo:
        return StockTimedIo(self.disk(), cpus, emulated=self.emulated, queues=queues, span=span)


def _limit(disk: BlockDevice, name: str) -> int:
    return int(attribute(disk.sysfs / "queue" / name) or 0)
