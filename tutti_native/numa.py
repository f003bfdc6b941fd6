"""The CPUs near a device, and keeping threads and memory there."""

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tutti_native.errors import SetupError

NODES = Path("/sys/devices/system/node")
HUGE_PAGE = 2 << 20


def cpu_list(path: Path) -> set[int]:
    """Empty if the file cannot be read."""
    try:
        spans = [span.split("-") for span in path.read_text().strip().split(",") if span]
    except OSError:
        return set()
    return {cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)}


def cpus_near(device: Path) -> set[int]:
    """Those that this thread may use on the node of a device in sysfs, or failing that all."""
    allowed, device = os.sched_getaffinity(0), device.resolve()
    lists = (cpu_list(folder / "local_cpulist") for folder in (device, *device.parents))
    return next(filter(None, lists), allowed) & allowed or allowed


def cpus_of(node: int) -> set[int]:
    if cpus := cpu_list(NODES / f"node{node}/cpulist") & os.sched_getaffinity(0):
        return cpus
    raise SetupError(f"NUMA node {node} has no CPU that this process may use. `lscpu` lists them.")


@contextmanager
def running_on(cpus: set[int]) -> Iterator[None]:
    """Confines the calling thread. The threads it starts and the pages it touches stay there."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def huge_memory(size: int) -> mmap.mmap:
    """Untouched memory, with room to start on a huge page. There a transfer has few segments."""
    memory = mmap.mmap(-1, size + -size % HUGE_PAGE + HUGE_PAGE, mmap.MAP_PRIVATE)
    for advice in (mmap.MADV_DONTFORK, mmap.MADV_HUGEPAGE):
        with suppress(OSError):
            memory.madvise(advice)
    return memory
