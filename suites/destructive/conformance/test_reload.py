"""Unloading and loading the module."""

import os

import pytest

from tutti_native.snvme import Control, abi
from tutti_qual.host.drives import attribute

from ...safe.conformance import ask, expect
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
    """A multipath head holds only the core module, as it does with the stock driver."""

    def references():
        return snvme.refcount() + int(attribute("/sys/module/snvme_core/refcnt") or 0)

    drive.bound().close()
    happens(lambda: snvme.refcount() == 0, 5)
    idle, own = references(), snvme.refcount()
    with HOLDERS[holder](drive):
        held = references()
        expect.that(f"references with the {holder} open", held > idle, f"over {idle}", held)
        if holder != "disk" or snvme.refcount() > own:
            expect.refused(ask.outcome(snvme.unload, 0), f"an unload with the {holder} open")
    happens(lambda: references() <= idle, 5)
    expect.that("references after its close", references() <= idle, str(idle), references())


def test_unload_while_bound_cleans_up_and_a_reload_serves_again(drive, snvme):
    with drive.bound() as device:
        serves_io(device)
    info, path = drive.info, drive.node.path
    write = disk_write(info)
    drive.allow_raw_changes()
    if ask.outcome(snvme.unload) != ask.OK:
        # A module may hold itself in place while it serves a drive, but not after that.
        drive.raw_unbind()
        expect.accepted(ask.outcome(snvme.unload), "an unload with nothing open or bound")
    expect.equal("the driver after the unload", drive.bdf.driver(), None)
    left = list(filter(os.path.exists, (abi.CONTROL_PATH, path, info.disk)))
    expect.equal("the nodes after the unload", left, [])
    snvme.load()
    state = drive.bdf.driver(), sorted(snvme.nodes())
    expect.equal("the driver and the nodes after a load", state, (None, []))
    device = drive.bound()
    disk_check(drive.info, write)
    serves_io(device)
