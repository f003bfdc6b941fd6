"""Data that a drive has just written to GPU memory, consumed through a TMA descriptor."""

from pathlib import Path

from tutti_native import cuda, traffic
from tutti_native.accel import Module, u32, u64
from tutti_native.cuda.driver import Driver, RuleError
from tutti_native.cuda.tensormap import TensorMap
from tutti_native.cuda.tiles import TILE_SECONDS, tiling_of
from tutti_native.errors import DeadlineError
from tutti_native.submit.batch import Batch
from tutti_native.submit.queues import Queues
from tutti_native.submit.volume import IoBuffer

SOURCE = Path(cuda.__file__).with_name("consume.cu")
LARGEST_BOX = 16 << 10  # what the submission kernel leaves of a block's shared memory


def read_and_load(
    queues: Queues, reads: Batch, buffer: IoBuffer, matrix: TensorMap
) -> tuple[bytes, bytes]:
    """The tiles of `matrix`, which lies in `buffer`, before and after the reads of one drive."""
    accel, stream = queues.volume.accel, queues.volume.work.stream
    if len(queues.volume.drives) != 1:
        raise ValueError("one block waits for the reads, so they must come from one drive")
    if matrix.box_bytes > LARGEST_BOX:
        raise RuleError("box", f"{matrix.box_bytes} bytes exceed this kernel's {LARGEST_BOX}")
    tiles, tiling = tiling_of(matrix)
    traffic.add(reads.size)
    with (
        Module(accel, accel.compiler.compile(SOURCE), ["read_and_load"]) as module,
        accel.zeros(tiles * matrix.box_bytes) as before,
        accel.zeros(tiles * matrix.box_bytes) as after,
        accel.pinned(4) as late,
        queues.lend(reads, buffer) as launch,
    ):
        shape = (matrix.encode(Driver(accel)), tiling, u32(tiles))
        outputs = (before, after, u64(accel.ticks(TILE_SECONDS)), late)
        module["read_and_load"].launch(
            stream, 1, queues.threads, *shape, *outputs, launch, shared_bytes=matrix.box_bytes
        )
        stream.synchronize(what="the kernel that reads a matrix and loads it by TMA")
        queues.finish()
        if late.read() != u32(0):
            raise DeadlineError(f"a TMA load did not complete within {TILE_SECONDS} s")
        return before.read(), after.read()
