"""The hardware that a level must cover, and the check that a drive reads."""

import errno
from types import SimpleNamespace

import pytest

from tests.inventory.fake_machine import DRIVE, GPU, SWITCH, FakeMachine
from tutti_native.direct import DirectFile
from tutti_qual.host import usage
from tutti_qual.host.survey import survey
from tutti_qual.inventory.model import Gpu, Host
from tutti_qual.site import Site
from tutti_qual.suites.safe import test_reads


@pytest.mark.parametrize(
    ("kind", "listed", "busy", "gpus"),
    [(usage.MOUNTED, (), 1, (0, 1)), (usage.UNKNOWN, (Gpu(0, "hip"),), 0, (0,))],
)
def test_unnamed_drives_and_gpus_are_found(tmp_path, monkeypatch, kind, listed, busy, gpus):
    machine = FakeMachine(tmp_path)
    machine.drive(DRIVE)
    machine.gpu(GPU)
    machine.gpu(f"{SWITCH}/0000:02:02.0/0000:05:00.0", driver="vfio-pci")
    machine.gpu(f"{SWITCH}/0000:02:03.0/0000:06:00.0", vendor=0x1002, driver="amdgpu")
    monkeypatch.setattr("tutti_qual.host.survey.live_uses", lambda _: [usage.Use(kind, "", "", "")])
    found = survey(machine.fabric(), Site(Host("a", gpus=listed)), ask_runtimes=False)
    assert found == {"drives": ("0000:03:00.0",), "busy": ("0000:03:00.0",) * busy, "gpus": gpus}


def test_an_unreadable_last_block_fails_the_read_check(monkeypatch):
    class Disk(DirectFile):
        blocks, fd = 1 << 33, -1

        def __init__(self, *_):
            pass

        def read(self, lba, blocks):
            if lba + blocks == self.blocks:
                raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(test_reads, "DirectFile", Disk)
    disks = [SimpleNamespace(path="/dev/disk", block_size=512)]
    with pytest.raises(AssertionError, match="saw Input/output error"):
        test_reads.test_every_namespace_reads_from_its_first_block_to_its_last(disks, "a drive")
