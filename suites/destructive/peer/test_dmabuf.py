"""MAP_DMABUF, against the stand-in GPU's exporter and the kernel's udmabuf."""

import fcntl
import mmap
import os
import struct
from pathlib import Path

import pytest

from tutti_native.accel import Accelerator
from tutti_native.errors import DATA_CORRUPTION
from tutti_native.process import run
from tutti_native.snvme import DEVICE_PAGE, HOST_PAGE, HUGE_PAGE, MapKind, abi, dmabuf, raw
from tutti_native.snvme.dmabuf import NotDirectError
from tutti_native.standin import MODULE, PATH, ExportFault
from tutti_native.submit.drive import device_allocator
from tutti_native.submit.pinning import Pinner
from tutti_qual.host.standin_runtime import PROFILE

from ...common.expect import expect_error
from ...safe.conformance import ask, expect
from ...safe.conformance.holding import abi_rule, defect
from .placement import SIZE, expect_counters, moves_data, standin_address

pytestmark = [
    pytest.mark.destructive,
    pytest.mark.vm_only,
    pytest.mark.once,
    pytest.mark.usefixtures("dmabuf_module"),
    abi_rule,
]

UDMABUF = Path("/dev/udmabuf")
UDMABUF_CREATE = abi.number(abi.IN, ord("u"), 0x42, 24)


@pytest.fixture
def standin_gpu(watched_standin):
    """A dma-buf needs no vendor's backend."""
    return watched_standin


def ask_map(device, fd, offset=0, pages=2, flags=0):
    request, _received = abi.map_request(DEVICE_PAGE, pages)
    return ask.send(device, dmabuf.NUMBER, dmabuf.request_for(request, fd, offset, flags))


def test_a_range_is_mapped_and_found_in_the_gpus_bar(standin_gpu, queues, keep):
    memory = standin_gpu.allocate(2 * SIZE)
    exported, start = keep(standin_gpu.export(memory.address)), DEVICE_PAGE
    [io] = queues.add(1)
    with expect_error("named a map by an address within a page", ValueError):
        queues.device.map_dmabuf(exported.fd, start, memory.address + start + HOST_PAGE, 2)
    with queues.device.map_dmabuf(exported.fd, start, memory.address + start, 2) as data:
        exported.close()  # the map keeps the buffer
        expect.equal("where MAP_DMABUF found the pages", data.location, (0, standin_address()))
        moves_data(queues, io, data)
    outside = bytes(memory.view[:start]) + bytes(memory.view[start + SIZE :])
    expect.that("DMA to a range of a dma-buf", not any(outside), "the rest untouched", "a change")


@pytest.mark.parametrize(
    ("fault", "count"),
    [(ExportFault.IN_HOST_MEMORY, 2), (ExportFault.LAST_IN_HOST_MEMORY, 1)],
    ids=["whole", "last_page"],
)
def test_buffer_that_moved_to_host_memory_is_not_direct(standin_gpu, device, keep, fault, count):
    memory, before = standin_gpu.allocate(SIZE), standin_gpu.counters()
    exported = keep(standin_gpu.export(memory.address, fault))
    with expect_error("mapped a dma-buf in RAM", NotDirectError, f"not direct: {count} of 2 "):
        device.map_dmabuf(exported.fd, 0, memory.address, 2)
    expect_counters(standin_gpu, before, "that refusal")


def test_rings_that_overlap_in_one_dmabuf_are_refused(standin_gpu, queues, keep):
    memory, group = standin_gpu.allocate(2 * SIZE), queues.group
    fd, names = keep(standin_gpu.export(memory.address)).fd, (memory.address, memory.address + SIZE)
    queues.device.map_dmabuf(fd, 0, names[0], 2, MapKind.RING_SQ, group)
    with queues.device.map_dmabuf(fd, 0, names[1], 2, MapKind.RING_CQ, group):
        expect.refused(ask.add(group, [names]), "a CQ that is its SQ by another name")
    queues.device.map_dmabuf(fd, SIZE, names[1], 2, MapKind.RING_CQ, group)
    expect.accepted(ask.add(group, [names]), "a CQ that follows its SQ")


@defect
def test_failed_map_holds_nothing_of_the_exporter(standin_gpu, device, keep):
    memory, revoked = standin_gpu.allocate(SIZE), standin_gpu.allocate(SIZE)
    sound, gone = (keep(standin_gpu.export(each.address)).fd for each in (memory, revoked))
    revoked.revoke()
    before = standin_gpu.counters()
    answers = {
        "a closed file": ask_map(device, -1),
        "a file that is no dma-buf": ask_map(device, device.fd),
        "a flag": ask_map(device, sound, flags=1),
        "an offset within a host page": ask_map(device, sound, 512, 1),
        "a range past the end": ask_map(device, sound, HOST_PAGE),
        "an offset that wraps": ask_map(device, sound, (1 << 64) - DEVICE_PAGE),
        "memory that was taken back": ask_map(device, gone),
    }
    for fault in (ExportFault.IN_PIECES, ExportFault.PIN_FAILS, ExportFault.MAP_FAILS):
        answers[fault.name] = ask_map(device, keep(standin_gpu.export(memory.address, fault)).fd)
    expect.all_refused(answers, "a MAP_DMABUF that cannot be finished")
    expect_counters(standin_gpu, before, "those refused MAPs")
    expect.not_mapped(ask.unmap_device(device, DEVICE_PAGE), "those refused MAPs")


@pytest.mark.hazard
@pytest.mark.module_wide
def test_with_no_backend_a_dmabuf_is_chosen_and_holds_its_exporter(
    standin_driver, snvme, drive_session, gpus
):
    """As on a host with an AMD GPU. No file of the stand-in stays open to hold its driver."""
    if snvme.parameter("peer_memory") is None:
        pytest.skip("this snvme cannot be loaded without a backend")
    snvme.reload(peer_memory="none")
    with Accelerator(gpus.runtime(PROFILE)) as gpu, drive_session.claim.node.open() as device:
        with device_allocator(gpu)(SIZE) as memory:
            data = Pinner(gpu, device).pin(memory)
            expect.equal("where the pages were found", data.location, (0, gpu.bdf))
        run(["rmmod", MODULE], timeout=60, check=False)
        kept = os.path.exists(PATH)
    expect.that("rmmod of the GPU driver under a dma-buf map", kept, "a refusal", "it unloaded")


@pytest.fixture
def udmabuf(huge_pages):
    """A dma-buf of one huge page, and the address at which the CPU sees that page."""
    if not UDMABUF.exists():
        pytest.skip(f"this kernel has no {UDMABUF}; try --vm-kernel 6.12")
    huge_pages(2)
    memfd = os.memfd_create("tutti-udmabuf", os.MFD_ALLOW_SEALING | os.MFD_HUGETLB)
    with open(memfd, "r+b", buffering=0) as file, UDMABUF.open("r+b", buffering=0) as node:
        file.truncate(HUGE_PAGE)
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        address = raw.mmap(HUGE_PAGE, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, memfd)
        fd = fcntl.ioctl(
            node, UDMABUF_CREATE, bytearray(struct.pack("IIQQ", memfd, 1, 0, HUGE_PAGE))
        )
    yield fd, address
    os.close(fd)
    raw.munmap(address, HUGE_PAGE)


@pytest.mark.module_wide
@pytest.mark.category(DATA_CORRUPTION)
def test_udmabuf_carries_rings_and_data_and_is_not_direct(udmabuf, queues):
    (fd, address), device = udmabuf, queues.device

    def mapped(offset, size, kind=MapKind.DATA, direct=False):
        pages = -(-size // DEVICE_PAGE)
        return device.map_dmabuf(fd, offset, address + offset, pages, kind, queues.group, direct)

    with expect_error("mapped a udmabuf as device memory", NotDirectError, "2 of 2 "):
        mapped(0, SIZE, direct=True)
    sq = mapped(HUGE_PAGE // 2, queues.info.q_depth * 64, MapKind.RING_SQ)
    cq = mapped(HUGE_PAGE // 4, queues.info.q_depth * 16, MapKind.RING_CQ)
    with mapped(DEVICE_PAGE, SIZE) as data:
        moves_data(queues, queues.attach([(sq.address, cq.address)])[0], data)


@pytest.mark.module_wide
def test_ring_that_starts_within_anothers_page_of_a_udmabuf_is_refused(udmabuf, queues):
    """The stand-in scatters its pages, so only this buffer maps from within a device page."""
    (fd, address), group = udmabuf, queues.group
    names = address, address + HUGE_PAGE // 2
    queues.device.map_dmabuf(fd, 0, names[0], 2, MapKind.RING_SQ, group, direct=False)
    queues.device.map_dmabuf(fd, HOST_PAGE, names[1], 2, MapKind.RING_CQ, group, direct=False)
    expect.refused(ask.add(group, [names]), "a CQ that starts inside its SQ")
