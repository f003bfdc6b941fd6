"""The hardware that a level must cover."""

import pytest

from tests.inventory.fake_machine import DRIVE, GPU, SWITCH, FakeMachine
from tutti_qual.host import usage
from tutti_qual.host.survey import survey
from tutti_qual.inventory.model import Gpu, Host
from tutti_qual.site import Site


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
