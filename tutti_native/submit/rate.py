"""How many commands a second the kernel can complete, when no data moves."""

from typing import NamedTuple

from tutti_native.accel import Accelerator
from tutti_native.submit import fence
from tutti_native.submit.perf import timed
from tutti_native.submit.queues import Queues
from tutti_native.submit.soft import SoftDrive, spare_cores
from tutti_native.submit.volume import Volume

DEPTH = 1024
QUEUES_PER_THREAD = 2


class Rates(NamedTuple):
    """Commands a second, from runs that followed each other."""

    completed: float
    publish_only: float


def command_rates(accel: Accelerator, commands: int, repeats: int) -> list[Rates]:
    """Flushes against the software controller, each time beside publishing with no completions.

    Both get the same CPU threads, rings, ring depth and device threads.
    """
    cpu_threads = 1 if accel.emulated else min(spare_cores(), 16)
    rings = QUEUES_PER_THREAD * cpu_threads
    rates = []
    for _ in range(repeats):
        with (
            SoftDrive(accel, 1 << 20, depth=DEPTH, threads=cpu_threads) as drive,
            Volume(accel, [drive]) as volume,
        ):
            queues = Queues(volume, rings)
            batch = volume.flushes(rings * DEPTH)
            passes = -(-commands // batch.count)
            timed(queues, batch, None, passes=-(-passes // 8))
            completed = passes * batch.count / timed(queues, batch, None, passes=passes)
            drive.controller.check()
        layout = fence.Layout(rings, queues.threads, DEPTH, cpu_threads)
        rates.append(
            Rates(completed, fence.publish(accel, fence.Fence.SYSTEM, commands, layout).rate)
        )
    return rates
