"""The movers of a matrix notice wrong data. Those that need a drive use the software controller."""

import os
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from tutti_native.accel import Accelerator, Stream
from tutti_native.errors import DATA_CORRUPTION, QualError
from tutti_native.nvme import pattern
from tutti_native.submit import SoftDrive
from tutti_qual.host.gds import temporary_scratch
from tutti_qual.matrix.copies import copy_rate
from tutti_qual.matrix.ends import filled_folders, functions_below, gpu_device
from tutti_qual.matrix.layout import Flow, Layout
from tutti_qual.matrix.native import Reader, read_together
from tutti_qual.matrix.rigs import LoadRig

MIB = 1 << 20


@pytest.fixture
def accel():
    with Accelerator("host") as opened:
        yield opened


def assert_corrupt(action):
    with pytest.raises(QualError) as caught:
        action()
    assert caught.value.category == DATA_CORRUPTION


def check_native_reads(accel, size, seconds):
    spans, readers = [], []
    for number in range(2):
        drive, write = SoftDrive(accel, 2 * MIB + 3 * size, margin=MIB), pattern.new_write()
        spans.append(drive.media.view[MIB : MIB + 3 * size])
        pattern.fill(spans[number], MIB // 512, 512, write)
        span = SimpleNamespace(offset=MIB, size=3 * size, write=write)
        readers.append(Reader(accel, drive, span, size, ExitStack()))
    rates = read_together(readers, seconds)
    assert min(rates) > 0
    spans[1][-1] ^= 1
    assert_corrupt(lambda: read_together(readers, seconds))
    return rates


def test_native_reads_are_checked_to_the_last_byte_of_the_span(accel):
    check_native_reads(accel, 256 << 10, 0.01)


@pytest.mark.parametrize("staged", [False, True])
def test_reads_through_host_memory_are_checked(accel, tmp_path, staged):
    with temporary_scratch([tmp_path, Path("/var/tmp")]) as scratch, ExitStack() as stack:
        targets, gpu = filled_folders([scratch.path], True, stack), gpu_device(accel)
        layout = Layout([*targets], [gpu], staged=True, emulated=True)
        rig = stack.enter_context(LoadRig(layout, targets, {gpu: accel}))
        ((folder, file),) = targets.items()
        flows = [Flow(folder, gpu if staged else None)]
        assert rig(flows)[0] > 0
        file.path.write_bytes(os.urandom(file.size))
        assert_corrupt(lambda: rig(flows))


def test_a_copy_that_does_not_arrive_is_noticed(accel, monkeypatch):
    assert copy_rate(accel, 0) > 0
    copy = Stream.copy
    monkeypatch.setattr(
        Stream, "copy", lambda s, to, source: to.host_address and copy(s, to, source)
    )
    assert_corrupt(lambda: copy_rate(accel, 0))


def test_a_folder_on_a_raid_has_each_drive_below_it(tmp_path):
    plain = tmp_path / "pci0000:00/0000:00:01.0/0000:01:00.0/nvme/nvme0/nvme0n1"
    shared, subsystem = tmp_path / "pci0000:00/0000:00:02.0/nvme/nvme1", tmp_path / "nvme-subsys1"
    for folder in (plain, shared, subsystem / "nvme1n1", tmp_path / "md0/slaves"):
        folder.mkdir(parents=True)
    (shared / "transport").write_text("pcie\n")
    (subsystem / "nvme1").symlink_to(shared)
    for disk in (plain, subsystem / "nvme1n1"):
        (tmp_path / "md0/slaves" / disk.name).symlink_to(disk)
    assert [*map(str, functions_below(tmp_path / "md0"))] == ["0000:01:00.0", "0000:00:02.0"]
    assert functions_below(tmp_path / "absent") == ()
