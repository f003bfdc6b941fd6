"""Each rung of the first contact has a fault that stops there, and is given the right cause."""

import dataclasses

import pytest

from tutti_native.accel import Buffer, Kernel
from tutti_native.nvme import pattern
from tutti_native.snvme import DEVICE_PAGE
from tutti_native.standin import ExportFault
from tutti_native.submit import pinning
from tutti_native.submit.drive import device_allocator
from tutti_qual.host.doctor.finding import ok, problem
from tutti_qual.suites.common.first_contact import SIZE, FirstContact, RungError

pytestmark = [pytest.mark.gpu, pytest.mark.destructive, pytest.mark.vm_only, pytest.mark.once]

FINDINGS = [
    ("ACS", ok("no bridge redirects")),
    ("IOMMU", problem("translating", "boot with iommu=pt", "0000:00:04.0")),
    ("peer memory", problem("no module exports it", "load the open driver")),
]


def driver_cannot_pin(accel, device, patch, gpu):
    patch.setattr(accel, "malloc", accel.pinned)


def buffer_moves_to_host_memory(accel, device, patch, gpu):
    patch.setattr(accel, "vendor", dataclasses.replace(accel.vendor, kernel_driver="amdgpu"))
    patch.setattr(
        pinning, "export", lambda _, memory: gpu.export(memory.address, ExportFault.IN_HOST_MEMORY)
    )


def dma_goes_elsewhere(accel, device, patch, gpu):
    decoy, pin = device_allocator(accel)(SIZE), device.map_device
    patch.setattr(device, "map_device", lambda _, *rest: pin(decoy.address, *rest))


def drive_reads_old_contents(accel, device, patch, gpu):
    write = Buffer.write
    poison = bytes([pattern.POISON]) * SIZE
    patch.setattr(Buffer, "write", lambda self, data: data == poison and write(self, data))


def ring_is_scattered(accel, device, patch, gpu):
    assert device.info().q_depth * 64 > DEVICE_PAGE


def registers_read_as_ones(accel, device, patch, gpu):
    ones = accel.pinned(4096)
    ones.fill(0xFF)
    patch.setattr(accel, "register", lambda *_, io: ones)


def doorbell_writes_are_lost(accel, device, patch, gpu):
    answers = iter([accel.register, lambda *_, io: accel.pinned(4096)])
    patch.setattr(accel, "register", lambda *range_, io: next(answers)(*range_, io=io))


def kernels_stores_are_not_seen(accel, device, patch, gpu):
    launch = Kernel.launch
    patch.setattr(
        Kernel, "launch", lambda self, *a, **k: self.name == "fill" or launch(self, *a, **k)
    )


# Each fault's rung, what was seen, and the cause that is named.
FAULTS = {
    driver_cannot_pin: (1, "EINVAL", "The doctor saw: peer memory: problem"),
    buffer_moves_to_host_memory: (1, "not direct: 2 of 2", "BAR1"),
    dma_goes_elsewhere: (2, "never arrived", "The doctor saw: IOMMU 0000:00:04.0: problem"),
    drive_reads_old_contents: (3, "stale", "writes and not its reads"),
    ring_is_scattered: (4, "not contiguous", "io_queue_depth=1024"),
    registers_read_as_ones: (5, "saw 0xffffffff", "driver's settings"),
    doorbell_writes_are_lost: (6, "waiting for a completion", "writes do not reach the drive"),
    kernels_stores_are_not_seen: (7, "poison", "fences"),
}


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
def test_fault_stops_at_its_rung(accel, standin_gpu, drive, monkeypatch, fault):
    rung, *words = FAULTS[fault]
    device = drive.bound(depth=2048) if fault is ring_is_scattered else drive.bound()
    fault(accel, device, monkeypatch, standin_gpu)
    with pytest.raises(RungError) as stopped:
        FirstContact(accel, device, "the drive", seconds=5).climb(FINDINGS)
    text = str(stopped.value)
    assert stopped.value.number == rung, text
    assert [each for each in (*words, "The GPU still runs kernels") if each not in text] == [], text
    assert ("IOMMU" in text, "peer memory:" in text) == (1 < rung < 7, rung == 1), text
