"""BIND and UNBIND while udev is looking at the disk, as it does whenever one appears."""

import fcntl
from contextlib import contextmanager
from pathlib import Path

import pytest

from tutti_native.errors import KERNEL_DEFECT
from tutti_native.process import run
from tutti_native.waiting import wait_until

from ..safe.conformance import ask
from .conformance.probes import disk_check, disk_write, serves_io

pytestmark = [
    pytest.mark.destructive,
    pytest.mark.vm_only,
    pytest.mark.once,
    pytest.mark.hazard,
    pytest.mark.module_wide,
    pytest.mark.subject("module"),
    pytest.mark.category(KERNEL_DEFECT),
]

UDEV = Path("/run/udev")
SECONDS = 60
# udev has a disk open and locked while it runs the disk's rules, so this one widens the race.
SLOW_RULE = 'SUBSYSTEM=="block", ACTION=="change", PROGRAM="/bin/sleep 1"\n'


def udevadm(*words):
    run(["udevadm", *words], timeout=2 * SECONDS)


@pytest.fixture
def slow_udev():
    if not (UDEV / "control").exists():
        pytest.skip("udev is not running. Use the host `udev` of inventory/profiles.yaml.")
    rule = UDEV / "rules.d/99-tutti-qual.rules"
    rule.parent.mkdir(exist_ok=True)
    rule.write_text(SLOW_RULE)
    udevadm("control", "--reload")
    yield
    rule.unlink()
    udevadm("control", "--reload")


def is_locked(disk):
    with open(disk, "rb", 0) as file:
        return ask.outcome(fcntl.flock, file, fcntl.LOCK_EX | fcntl.LOCK_NB) != ask.OK


@contextmanager
def probed(disk):
    udevadm("settle", f"--timeout={SECONDS}")
    Path("/sys/class/block", Path(disk).name, "uevent").write_text("change")
    wait_until(lambda: is_locked(disk), SECONDS, f"udev to open {disk}")
    yield
    udevadm("settle", f"--timeout={SECONDS}")


@pytest.mark.parametrize("call", ["bind", "unbind"])
def test_a_call_that_meets_udevs_probe_leaves_the_drive_sound(slow_udev, drive, call):
    """The module may wait, refuse or go ahead. The kernel-log and leak verdicts judge the rest."""
    with drive.bound() as device:
        write = disk_write(device.info())
    if call == "bind":
        drive.stock().close()
    with probed(drive.disks[0]):
        ask.outcome(drive.raw_bind if call == "bind" else drive.raw_unbind)
    device = drive.bound()
    disk_check(device.info(), write)
    serves_io(device)
