"""mmap of BAR0, always read-only."""

import mmap

import pytest

from tutti_native.nvme.identify import Register
from tutti_native.nvme.region import PlainRegion, view
from tutti_native.snvme import HOST_PAGE, raw

from . import ask
from .holding import abi_rule

pytestmark = [pytest.mark.safe, pytest.mark.once, abi_rule]


def version_register(device, length, flags):
    address = raw.mmap(length, mmap.PROT_READ, flags, device.fd)
    try:
        return view(PlainRegion.identity(address, HOST_PAGE)).cast("I")[Register.VS // 4]
    finally:
        raw.munmap(address, length)


def test_mmap_takes_offset_zero_and_at_most_the_bar(device, bdf):
    size = (bdf.sysfs / "resource0").stat().st_size
    assert ask.map_registers(device, size) == ask.OK
    assert ask.map_registers(device, size + HOST_PAGE) == "EINVAL"
    assert ask.map_registers(device, offset=HOST_PAGE) == "EINVAL"


def test_short_mmap_is_rounded_up_to_a_page(device):
    major = version_register(device, 1, mmap.MAP_SHARED) >> 16
    assert major in (1, 2), "the VS register does not hold an NVMe version"


def test_private_mmap_shows_the_registers_or_is_refused(device):
    answer = ask.map_registers(device, flags=mmap.MAP_PRIVATE)
    shared = version_register(device, HOST_PAGE, mmap.MAP_SHARED)
    assert ask.refused(answer) or version_register(device, HOST_PAGE, mmap.MAP_PRIVATE) == shared
