"""What our module's BIND refuses, beyond what the ABI asks of any snvme."""

import os
from pathlib import Path

import pytest

from tutti_native.process import run
from tutti_native.waiting import wait_until
from tutti_qual.host.drives import describe
from tutti_qual.suites.safe.conformance import ask

pytestmark = [pytest.mark.destructive, pytest.mark.vm_only]
once = pytest.mark.once


def assert_refused_while_open(drive, control, path):
    with open(path, "rb", 0):
        assert ask.outcome(control.bind, drive.bdf) == "EBUSY"
        assert drive.bdf.driver() == "nvme"
    assert ask.outcome(control.bind, drive.bdf) == ask.OK


def test_a_plain_opener_of_the_last_namespace_stops_a_bind(on_stock, control):
    assert_refused_while_open(on_stock, control, on_stock.disks[-1])


@once
def test_an_open_controller_node_stops_a_bind(on_stock, control):
    assert_refused_while_open(on_stock, control, on_stock.controller_node)


@once
def test_an_open_generic_node_stops_a_bind(on_stock, control):
    generic = Path("/dev", on_stock.disk.name.replace("nvme", "ng"))
    if not generic.exists():
        pytest.skip("this kernel has no generic NVMe nodes")
    assert_refused_while_open(on_stock, control, generic)


@once
def test_an_open_partition_stops_a_bind(on_stock, control):
    run(["addpart", on_stock.disk, "1", "2048", "2048"], timeout=60)
    assert_refused_while_open(on_stock, control, f"{on_stock.disk}p1")


@once
def test_a_refused_bind_keeps_no_claim(on_stock, control):
    with open(on_stock.disk, "rb", 0):
        assert ask.outcome(control.bind, on_stock.bdf) == "EBUSY"
    assert ask.outcome(lambda: os.close(os.open(on_stock.disk, os.O_EXCL))) == ask.OK


@once
def test_a_drive_reserved_for_another_driver_is_left_alone(on_stock, control):
    override = on_stock.bdf.sysfs / "driver_override"
    override.write_text("pci-stub")
    try:
        assert ask.outcome(control.bind, on_stock.bdf) == "EBUSY"
        assert on_stock.bdf.driver() == "nvme"
    finally:
        override.write_text("\n")


@once
def test_a_drive_held_by_another_driver_is_left_alone(drive, control):
    run(["modprobe", "pci-stub"], timeout=60)
    drive.unbound()
    drive.allow_raw_changes()
    stub, override = Path("/sys/bus/pci/drivers/pci-stub"), drive.bdf.sysfs / "driver_override"
    override.write_text("pci-stub")
    (stub / "bind").write_text(str(drive.bdf))
    override.write_text("\n")
    try:
        assert ask.outcome(control.bind, drive.bdf) == "EBUSY"
        assert drive.bdf.driver() == "pci-stub"
    finally:
        (stub / "unbind").write_text(str(drive.bdf))


@once
def test_sysfs_cannot_bind_past_the_claim(drive):
    drive.unbound()
    bind = Path("/sys/bus/pci/drivers/snvme/bind")
    assert ask.outcome(bind.write_text, str(drive.bdf)) == "ENODEV"


def test_every_namespace_gets_a_disk_of_its_size(on_stock):
    def sizes():
        return [(disk.size_bytes, disk.block_size) for disk in describe(on_stock.bdf).namespaces]

    before = wait_until(sizes, 60, "the stock disks")
    on_stock.raw_bind()
    assert sizes() == before
