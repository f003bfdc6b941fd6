"""A GPU's copies from host memory, which tell what its link carries with no drive involved."""

import time
from contextlib import ExitStack
from pathlib import Path

from tutti_native import numa, traffic
from tutti_native.accel import Accelerator
from tutti_native.nvme import pattern
from tutti_native.nvme.metrics import MIB, median


def copy_rate(accel: Accelerator, seconds: float) -> float:
    """MiB/s, by the GPU's clock. Each copy is fetched back and checked, outside its timing."""
    size, write, rates = (2 if accel.emulated else 64) * MIB, pattern.new_write(), list[float]()
    with ExitStack() as stack:
        # Memory on another socket would make a sound GPU look slow.
        with numa.running_on(numa.cpus_near(accel.bdf.sysfs if accel.bdf else Path("/"))):
            source, landing = (stack.enter_context(accel.pinned(size)) for _ in range(2))
        device, stream = stack.enter_context(accel.malloc(size)), accel.copy_stream
        start, end = (stack.enter_context(accel.event()) for _ in range(2))
        pattern.fill(source.view, 0, pattern.SECTOR, write)
        until = time.monotonic() + seconds
        while not rates or time.monotonic() < until:
            pattern.poison(landing.view)
            stream.fill(device, pattern.POISON)
            stream.record(start)
            stream.copy(device, source)
            stream.record(end)
            stream.copy(landing, device)
            stream.synchronize(what="a copy")
            traffic.add(2 * size)
            pattern.check(landing.view, 0, pattern.SECTOR, write, f"a copy to {accel} and back")
            rates.append(size / MIB / end.seconds_since(start))
    return median(rates)
