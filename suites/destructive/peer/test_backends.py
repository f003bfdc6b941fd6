"""Each vendor's backend, and loading without one."""

import os
from functools import partial

import pytest

from tutti_native import standin
from tutti_native.errors import DATA_CORRUPTION
from tutti_native.nvme import Opcode, Transfer
from tutti_native.process import run
from tutti_native.snvme import abi

from ...safe.conformance import ask, expect
from ...safe.conformance.actors import together
from ...safe.conformance.holding import defect
from ..conformance.probes import GRACE, disk_write, happens, new_queues, scratch_lba, serves_io
from .placement import (
    BACKENDS,
    device_map,
    expect_counters,
    may_reset,
    moves_data,
    placed_queue,
    taken_back,
)

pytestmark = [
    pytest.mark.destructive,
    pytest.mark.vm_only,
    pytest.mark.once,
    pytest.mark.module_wide,
    defect,
]


@pytest.fixture(params=BACKENDS)
def backend(request, peer_backend):
    peer_backend(request.param)
    return request.param


@pytest.mark.category(DATA_CORRUPTION)
def test_rounds_of_allocating_and_freeing_reuse_memory_cleanly(backend, standin_gpu, drive, site):
    device, before = drive.bound(), standin_gpu.counters()
    for turn in range(site.rounds):
        with standin.StandinGpu() as gpu, new_queues(device) as queues:
            gpu.allocate(1 + turn % 2 * abi.DEVICE_PAGE)  # so that stale addresses miss
            io = placed_queue(gpu, queues, "device", "device")
            with device_map(gpu, queues)[1] as data:
                moves_data(queues, io, data)
        expect_counters(standin_gpu, before, f"round {turn + 1}")


@pytest.mark.hazard
@may_reset
def test_no_dma_lands_after_a_take_back_under_io(backend, standin_gpu, drive, keep):
    queues, before = keep(new_queues(drive.bound(), 1)), standin_gpu.counters()
    info, [io] = queues.info, queues
    memory, data = device_map(standin_gpu, queues)
    io.check_pattern(disk_write(info), scratch_lba(info), 1, data)
    reads = [io.command(Transfer(Opcode.READ, scratch_lba(info), 1, data))]
    reads *= io.queue.capacity // 2
    io.queue.submit(reads)
    if not taken_back(standin_gpu, memory):
        io.queue.reap(len(reads))
        return
    # The memory now belongs to someone else, and the process that lost it does not know.
    # The poison is not read back, since a read that landed meanwhile would pass for it.
    memory.view[:512] = poison = os.urandom(512)
    io.queue.submit(reads[:1])
    disk_write(info)
    landed = happens(lambda: memory.view[:512] != poison, GRACE)
    expect.that("a read into memory that the GPU took back", not landed, "no DMA", "its data land")
    expect.accepted(ask.destroy_group(queues.device, queues.group.id), "DESTROY after a take-back")
    expect.equal("pins and DMA mappings after that", standin_gpu.counters()[1:3], before[1:3])
    serves_io(queues.device)


@pytest.mark.hazard
def test_take_back_racing_unmap_and_close_releases_once(backend, standin_gpu, node):
    before = standin_gpu.counters()
    for turn in range(16):
        with standin_gpu.allocate() as memory, node.open() as device:
            expect.accepted(ask.map_device(device, memory.address))
            release = (
                device.close if turn % 2 else partial(ask.unmap_device, device, memory.address)
            )
            first, second = (memory.revoke, release)[:: 1 if turn % 4 < 2 else -1]
            if turn < 4:  # so that each side wins, however the races fall
                first()
                second()
            else:
                together(first, second)
    expect_counters(standin_gpu, before, "take-backs that raced an UNMAP or a close")


@pytest.fixture
def lacks_a_backend(snvme):
    if snvme.parameter("peer_memory") == "none":
        return "snvme was loaded with peer_memory=none"


@pytest.mark.hazard
@pytest.mark.needs("a_backend")
def test_gpu_driver_cannot_be_unloaded_under_snvme(standin_driver, snvme):
    run(["rmmod", standin.MODULE], timeout=60, check=False)
    kept = os.path.exists(standin.PATH)
    expect.that("rmmod of the GPU driver while snvme is loaded", kept, "a refusal", "it unloaded")


@pytest.mark.hazard
def test_absent_backend_fails_the_load_with_a_message(standin_driver, snvme, kernel_log):
    choices = [{"peer_memory": x} for x in BACKENDS] if snvme.parameter("peer_memory") else [{}]
    snvme.unload()
    run(["rmmod", standin.MODULE], timeout=60)
    for choice in choices:
        said = len(kernel_log.lines())
        if ask.outcome(partial(snvme.load, **choice)) == ask.OK:
            snvme.unload()  # or the next test would meet a module that knows of no GPU
            expect.that(
                f"loading with {choice} and no such driver", not choice, "a refusal", "success"
            )
            pytest.skip("this snvme cannot be asked for a backend, and loads without one")
        left = os.path.exists(abi.CONTROL_PATH)
        expect.that("a load that failed", not left, "no node", abi.CONTROL_PATH)
        expect.that("a load that failed", kernel_log.lines()[said:], "its cause logged", "nothing")
