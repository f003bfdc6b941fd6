"""Bind, do I/O and unbind many times, and fail if the kernel's memory or references grow.

Run it in the VM: tutti-qual vm -- python -m tests.kernel.cycles [CYCLES]
"""

import os
import re
import sys
import time
from collections import Counter
from pathlib import Path

from tutti_native.direct import DirectFile
from tutti_native.pci import Bdf
from tutti_native.snvme import Control, Device, UserQueues
from tutti_native.standin import StandinGpu
from tutti_qual.drive import leaks
from tutti_qual.host.drives import describe
from tutti_qual.host.kernel_log import KernelLog

WARM_UP = 20
VIA_STOCK_EVERY = 20  # the stock driver takes far longer to start than a cycle does
SIZE = 64 << 10


def cycle(control: Control, bdf: Bdf, gpu: StandinGpu) -> None:
    with Device(control.create(bdf)) as device, gpu.allocate(SIZE) as memory:
        device.set_kernel_ioq_cap(2)
        control.bind(bdf)
        with UserQueues(device, 2) as queues, device.map_device(memory.address, 1) as peer:
            info, blocks = queues.info, SIZE // queues.info.block_size
            with DirectFile(info.disk, info.block_size, os.O_RDWR) as disk:
                write = queues[0].write_pattern(0, blocks, queues.allocate(SIZE))
                disk.check_pattern(write, 0, blocks)
                queues[1].check_pattern(disk.write_pattern(0, blocks), 0, blocks, peer)
        # Left for the unbind and the close to clean up.
        group = device.create_group()
        group.add_queues([group.host_rings(info.q_depth)])
        control.unbind(bdf)
    group.close()
    control.remove(bdf)


def run_cycles(count: int, bdf: Bdf, gpu: StandinGpu) -> None:
    with Control() as control:
        for number in range(count):
            if number % VIA_STOCK_EVERY == 0 and not bdf.driver():
                Path("/sys/bus/pci/drivers/nvme/bind").write_text(str(bdf))
            cycle(control, bdf, gpu)


def exact_counts(gpu: StandinGpu) -> dict[str, int]:
    counters = gpu.counters()
    return {
        **leaks.counts(leaks.Scope(module=True, huge_pages=True, pins=True)),
        "snvme interrupts": Path("/proc/interrupts").read_text().count("snvme"),
        "GPU pins": counters.pins,
        "GPU DMA mappings": counters.dma_mappings,
        "GPU misuse": counters.misuse,
    }


def memory_counts() -> Counter[str]:
    """Objects in each slab cache, vmalloc areas, and the pages that nothing accounts for."""
    for _ in range(3):
        Path("/proc/sys/vm/drop_caches").write_text("3")
        time.sleep(1)  # for RCU, which frees a disk's remains in stages
    rows = [line.split() for line in Path("/proc/slabinfo").read_text().splitlines()[2:]]
    found = Counter({f"slab {row[0]}": int(row[1]) for row in rows})
    found["vmalloc areas"] = Path("/proc/vmallocinfo").read_text().count("pages=")
    Path("/proc/sys/vm/stat_refresh").read_text()
    kib = {k: int(v) for k, v in re.findall(r"(\w+): +(\d+)", Path("/proc/meminfo").read_text())}
    known = ("MemFree", "Buffers", "Cached", "AnonPages", "Slab", "PageTables", "KernelStack")
    on_cpus = sum(map(int, re.findall(r"count: +(\d+)", Path("/proc/zoneinfo").read_text())))
    found["other pages"] = (kib["MemTotal"] - sum(kib[name] for name in known)) // 4 - on_cpus
    return found


def leaked(before: Counter[str], after: Counter[str], cycles: int) -> dict[str, int]:
    """A leak costs at least an object a cycle. The kernel's own drift does not grow with them."""
    return {name: more for name, more in (after - before).items() if more >= cycles / 2}


def main(cycles: int = 1000) -> int:
    bdf = Bdf.parse(os.environ.get("TGT", "0000:00:00.0"))
    if not (describe(bdf).serial or "").startswith("TQVM"):
        sys.exit(f"this overwrites $TGT, so it takes only the VM's drives.\n{__doc__}")
    Path("/proc/sys/vm/nr_hugepages").write_text("8")
    with StandinGpu() as gpu, KernelLog() as log:
        run_cycles(WARM_UP, bdf, gpu)
        exact, before, start = exact_counts(gpu), memory_counts(), time.monotonic()
        run_cycles(cycles, bdf, gpu)
        print(f"{cycles} cycles on Linux {os.uname().release} in {time.monotonic() - start:.0f} s")
        after = memory_counts()
        found = {name: n - exact[name] for name, n in exact_counts(gpu).items() if n != exact[name]}
        log.judge(lambda: {"snvme0", "snvme0n1"}, only_ours=False)
    print("largest growth:", (after - before).most_common(5))
    found |= leaked(before, after, cycles)
    print(f"leaked: {found}" if found else "nothing leaked")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:2])))
