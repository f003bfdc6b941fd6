"""Signs of use that the VM's drives cannot show."""

from pathlib import Path

import pytest

from tutti_native.pci import Bdf
from tutti_qual.host import usage
from tutti_qual.host.drives import BlockDevice, Drive

ABSENT = Bdf(0xFFFF, 0xFF, 0, 0)
DISK = BlockDevice(Path("/sys/block/absent"), 1 << 40, 1 << 20, 512)


@pytest.mark.parametrize(
    ("state", "functions", "contained", "words"),
    [
        ("live", "0", False, None),
        ("live", "2", False, "has 2 virtual functions"),
        ("resetting", "0", False, "in the state resetting"),
        ("live", "0", True, "outside this container"),
    ],
)
def test_each_is_a_use(monkeypatch, state, functions, contained, words):
    drive = Drive(ABSENT, "nvme", state=state, namespaces=(DISK,))
    monkeypatch.setattr(usage, "describe", lambda _: drive)
    monkeypatch.setattr(usage, "attribute", {ABSENT.sysfs / "sriov_numvfs": functions}.get)
    monkeypatch.setattr(usage.processes, "sees_every_process", lambda: not contained)
    looks = "_mounts _swap _holders _claims kernel_uses _openers _unnamed content_uses"
    for look in looks.split():
        monkeypatch.setattr(usage, look, lambda *_, **__: [])
    assert [words in str(use) for use in usage.uses(ABSENT)] == ([True] if words else [])
