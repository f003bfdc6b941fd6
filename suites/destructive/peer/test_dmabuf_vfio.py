"""MAP_DMABUF against vfio-pci, whose memory is a real BAR's and which takes it back by force."""

import os
import re
from pathlib import Path

import pytest

from tutti_native.errors import DATA_CORRUPTION
from tutti_native.nvme import Opcode, PlainRegion, Transfer
from tutti_native.nvme.region import view
from tutti_native.snvme import DEVICE_PAGE, MapKind
from tutti_qual.host.fabric import Function
from tutti_qual.host.machine import Machine

from ...safe.conformance import ask, expect
from ...safe.conformance.holding import defect
from ..conformance.probes import GRACE, disk_write, happens, scratch_lba, serves_io
from .placement import SIZE, may_reset, moves_data, standin_address
from .vfio import VfioGpu

pytestmark = [
    pytest.mark.destructive,
    pytest.mark.vm_only,
    pytest.mark.once,
    pytest.mark.iommu,
    pytest.mark.module_wide,
    pytest.mark.usefixtures("dmabuf_module"),
]

START, LENGTH = 1 << 30, 1 << 20  # of the BAR


@pytest.fixture
def gpu(standin_driver, node, bdf):
    cpu = re.search(r"AuthenticAMD\ncpu family\s*: (\d+)", Path("/proc/cpuinfo").read_text())
    if not Machine().kernel_option("VFIO_PCI_DMABUF"):
        pytest.skip("this kernel's vfio-pci exports no dma-buf; try --vm-kernel 7.x")
    if not cpu or int(cpu[1]) < 0x17:
        pytest.skip("on this CPU, Linux lets no peer cross QEMU's root complex; TUTTI_QUAL_KVM=0")
    if Function(bdf.sysfs.resolve()).bridges:
        pytest.skip("QEMU's IOMMU would translate what Linux expects to stay below a bridge")
    with VfioGpu(standin_address()) as taken:
        yield taken
        node.close_devices()  # vfio-pci lets go only when nothing holds its dma-bufs


@pytest.fixture
def mapped(gpu, queues):
    """`mapped(offset, size, kind)` pins a range of a new dma-buf, which the CPU sees too."""
    unaligned = gpu.address_of(START, LENGTH + DEVICE_PAGE)
    shift = -unaligned % DEVICE_PAGE
    address = unaligned + shift

    def pin(offset, size, kind=MapKind.DATA):
        pages = -(-size // DEVICE_PAGE)
        view(PlainRegion.identity(address + offset, size))[:] = bytes(size)
        with gpu.export(START + shift, LENGTH) as exported:
            return queues.device.map_dmabuf(
                exported.fd, offset, address + offset, pages, kind, queues.group
            )

    return pin


@pytest.mark.category(DATA_CORRUPTION)
def test_a_vfio_bar_carries_rings_and_data_and_is_direct(mapped, queues):
    sq = mapped(LENGTH // 2, queues.info.q_depth * 64, MapKind.RING_SQ)
    cq = mapped(LENGTH // 4, queues.info.q_depth * 16, MapKind.RING_CQ)
    with mapped(DEVICE_PAGE, SIZE) as data:
        host_pages, provider = data.location
        expect.equal("where MAP_DMABUF found the pages", host_pages, 0)
        expect.equal("the driver of their function", provider.driver(), "vfio-pci")
        moves_data(queues, queues.attach([(sq.address, cq.address)])[0], data)


@defect
@pytest.mark.hazard
@may_reset
def test_no_dma_lands_after_vfio_takes_its_bar_back(gpu, mapped, queues):
    info, [io], data = queues.info, queues.add(1), mapped(0, SIZE)
    io.check_pattern(disk_write(info), scratch_lba(info), 1, data)
    read = io.command(Transfer(Opcode.READ, scratch_lba(info), 1, data))
    gpu.set_memory(enabled=False)  # which returns only when the importer has unmapped
    gpu.set_memory(enabled=True)
    view(data)[:512] = poison = os.urandom(512)
    io.queue.submit([read])
    disk_write(info)
    landed = happens(lambda: view(data)[:512] != poison, GRACE)
    expect.that("a read into memory that vfio took back", not landed, "no DMA", "its data land")
    expect.not_mapped(ask.unmap_device(queues.device, data.address), "that take-back")
    expect.accepted(ask.destroy_group(queues.device, queues.group.id), "DESTROY after a take-back")
    serves_io(queues.device)
