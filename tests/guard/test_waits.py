"""A wait that has failed for a cause is not waited out again. The clock is a stand-in."""

from types import SimpleNamespace

import pytest

from tutti_native import waiting
from tutti_native.errors import DeadlineError
from tutti_native.pci import Bdf
from tutti_qual.drive import device


@pytest.fixture
def clock(monkeypatch):
    fake = SimpleNamespace(now=0.0, monotonic=lambda: fake.now)
    fake.sleep = lambda seconds: setattr(fake, "now", fake.now + seconds)
    monkeypatch.setattr(waiting, "time", fake)
    return fake


def seconds_to_fail(clock, call):
    started = clock.now
    with pytest.raises(DeadlineError):
        call()
    return round(clock.now - started)


def test_a_disk_that_never_comes_is_awaited_in_full_once(clock, monkeypatch):
    monkeypatch.setattr(device, "describe", lambda bdf: SimpleNamespace(namespaces=()))
    view = device.DriveView(Bdf(0, 8, 0, 0))
    assert [seconds_to_fail(clock, view.disk) for _ in range(5)] == [60, 10, 2, 1, 1]


def test_a_slow_device_keeps_its_time_and_a_success_restores_the_rest(clock):
    wait = waiting.RepeatedWait()

    def never():
        wait.until(lambda: None, 60, "nothing")

    wait.until(lambda: clock.now >= 5, 60, "a slow start")
    assert [seconds_to_fail(clock, never) for _ in range(3)] == [60, 15, 15]
    wait.until(lambda: True, 60, "a start")
    assert seconds_to_fail(clock, never) == 60


def test_the_disk_is_the_live_head_of_namespace_1_whatever_the_module_names(tmp_path, monkeypatch):
    heads = {"snvme0n1": 1, "snvme0n2": 2, "snvme0n3": 1}  # the first has outlived an unbind
    disks = [
        SimpleNamespace(nsid=nsid, size_bytes=512, name=name, path=tmp_path / name)
        for name, nsid in heads.items()
    ]
    controller = tmp_path / "snvme1"
    controller.mkdir()
    for path in (*(disk.path for disk in disks), *(controller / f"snvme0c1n{n}" for n in (2, 3))):
        path.touch()
    drive = SimpleNamespace(namespaces=disks, controller=controller)
    monkeypatch.setattr(device, "describe", lambda bdf: drive)
    info = device.TargetInfo(*[0] * 5, "snvme0c1n3", *[0] * 7)
    info.view = device.DriveView(Bdf(0, 8, 0, 0))
    assert (info.disk_name, info.disk) == ("snvme0c1n3", str(tmp_path / "snvme0n3"))
