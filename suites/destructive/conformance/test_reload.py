"""Unloading and loading the module."""

import os

import pytest

from tutti_native.snvme import Control, abi

from ...safe.conformance import ask
from ...safe.conformance.holding import defect
from .probes import disk_check, disk_write, happens, serves_io

pytestmark = [
    pytest.mark.destructive,
    pytest.mark.once,
    pytest.mark.hazard,
    pytest.mark.module_wide,
    defect,
]


def open_bar0_alone(drive):
    with drive.open() as device:
        return device.map_bar0()


HOLDERS = {
    "control": lambda drive: Control(),
    "device": lambda drive: drive.open(),
    "bar0": open_bar0_alone,
    "disk": lambda drive: open(drive.info.disk, "rb", 0),  # noqa: SIM115
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_module_in_use_cannot_be_unloaded(drive, snvme, holder):
    drive.bound().close()
    assert happens(lambda: snvme.refcount() == 0), "the idle module has references"
    with HOLDERS[holder](drive):
        assert snvme.refcount() > 0
        assert ask.outcome(snvme.unload) == "EAGAIN"
    assert happens(lambda: snvme.refcount() == 0)


def test_unload_while_bound_cleans_up_and_a_reload_serves_again(drive, snvme):
    with drive.bound() as device:
        serves_io(device)
    info, path = drive.info, drive.node.path
    write = disk_write(info)
    drive.spoil()
    assert happens(lambda: ask.outcome(snvme.unload) == ask.OK)
    assert drive.bdf.driver() is None
    assert not any(map(os.path.exists, (abi.CONTROL_PATH, path, info.disk)))
    snvme.load()
    assert (drive.bdf.driver(), snvme.nodes()) == (None, set()), "loading touched a controller"
    device = drive.bound()
    disk_check(drive.info, write)
    serves_io(device)
