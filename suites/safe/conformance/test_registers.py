"""mmap of BAR0, always read-only."""

import mmap

import pytest

from tutti_native.nvme.identify import Register
from tutti_native.nvme.region import PlainRegion, view
from tutti_native.snvme import HOST_PAGE, raw

from . import ask, expect
from .holding import abi_rule

pytestmark = [pytest.mark.safe, pytest.mark.once, abi_rule]


def version_register(device, length, flags, offset=0):
    address = raw.mmap(length, mmap.PROT_READ, flags, device.fd, offset)
    try:
        return view(PlainRegion.identity(address, HOST_PAGE)).cast("I")[Register.VS // 4]
    finally:
        raw.munmap(address, length)


def test_mmap_takes_offset_zero_and_at_most_the_bar(device, bdf):
    """Another offset may be refused or honoured, and never ignored."""
    size = (bdf.sysfs / "resource0").stat().st_size
    expect.accepted(ask.map_registers(device, size), "an mmap of all of BAR0")
    expect.refused(ask.map_registers(device, size + HOST_PAGE), "an mmap longer than BAR0")
    expect.refused(ask.map_registers(device, offset=size), "an mmap at the end of BAR0")
    if ask.map_registers(device, offset=HOST_PAGE) == ask.OK:
        first, second = (version_register(device, 1, mmap.MAP_SHARED, x) for x in (0, HOST_PAGE))
        expect.that("an mmap at offset 4096", first != second, "the doorbells", "the first page")


def test_short_mmap_is_rounded_up_to_a_page(device):
    version = version_register(device, 1, mmap.MAP_SHARED)
    what = "reading VS through an mmap of one byte"
    expect.that(what, version >> 16 in (1, 2), "an NVMe version", f"{version:#010x}")


def test_private_mmap_shows_the_registers_or_is_refused(device):
    if expect.either(ask.map_registers(device, flags=mmap.MAP_PRIVATE), "a private mmap"):
        private = version_register(device, HOST_PAGE, mmap.MAP_PRIVATE)
        shared = version_register(device, HOST_PAGE, mmap.MAP_SHARED)
        expect.equal("reading VS through a private mmap", hex(private), hex(shared))
