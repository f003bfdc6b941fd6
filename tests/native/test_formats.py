"""Identify data that QEMU cannot give: old controllers, other command sets, many LBA formats."""

import struct
from pathlib import Path

import pytest

from tutti_native.nvme.admin import Controller
from tutti_native.nvme.formats import Format, formats_of, snvme_obstacle, stock_obstacle
from tutti_native.nvme.status import NvmeError

NODE = "/dev/nvme7"


def namespace(*lba_formats, in_use=0, blocks=8):
    """Each format is (metadata bytes, log2 of the block size, relative performance)."""
    head = struct.pack("<Q17xBB", blocks, len(lba_formats) - 1, in_use & 15 | in_use >> 4 << 5)
    table = b"".join(struct.pack("<HBB", *each) for each in lba_formats)
    return (head.ljust(128, b"\0") + table).ljust(4096, b"\0")


class Scripted(Controller):
    """Answers Identify from pages by (CNS, namespace), and declines any other."""

    def __init__(self, version, pages):
        super().__init__(Path(NODE))
        identity = bytearray(4096)
        struct.pack_into("<I", identity, 80, version)
        struct.pack_into("<I", identity, 516, 3)
        self.pages, self.asked = {(1, 0): bytes(identity), **pages}, set()

    def _ask(self, opcode, cdw10, size=0, nsid=0):
        self.asked.add(cdw10)
        if (cdw10, nsid) not in self.pages:
            raise NvmeError("Identify", 0x400B)
        return 0, self.pages[cdw10, nsid].ljust(size, b"\0")


@pytest.mark.parametrize(
    ("offered", "cure"),
    [
        ([(8, 12, 0), (0, 9, 0), (0, 12, 2), (0, 12, 1)], "--lbaf=3 "),
        ([(8, 12, 0), (0, 14, 0), (0, 0, 0), (0, 9, 3)], "--lbaf=3 "),
        ([(8, 9, 0), (64, 12, 0)], "offers no plain LBA format"),
    ],
)
def test_the_cure_keeps_the_block_size_if_it_can_and_is_the_fastest_such(offered, cure):
    assert cure in Format.parse(1, namespace(*offered)).cure(NODE)


def test_a_format_beyond_the_sixteenth_is_read():
    page = namespace(*[(0, 9, 0)] * 17, (16, 12, 0), in_use=17)
    assert Format.parse(1, page) == Format(1, 4096, 16, plain_index=0)


def test_without_a_list_of_namespaces_each_id_is_tried():
    pages = {(0, 1): namespace((0, 9, 0), blocks=0), (0, 3): namespace((0, 9, 0))}
    controller = Scripted(0x10000, pages)
    assert "number 3" in snvme_obstacle(formats_of(controller), NODE).cause
    assert 3 not in controller.asked  # it has no list of descriptors either


def test_a_key_value_namespace_is_refused_by_both_accesses():
    descriptors = bytes([1, 8, 0, 0, *[4] * 8, 4, 1, 0, 0, 1])  # an EUI-64, then the command set
    formats = formats_of(Scripted(0x20000, {(2, 0): b"\1", (3, 1): descriptors}))
    for obstacle in (snvme_obstacle, stock_obstacle):
        assert "namespace 1 is a key-value store" in obstacle(formats, NODE).cause


def test_a_missing_disk_is_not_blamed_on_a_format_that_the_kernel_serves():
    protected = Format(1, 512, 8, protection=1)
    assert [bool(protected.unreadable(size, NODE)) for size in (4096, None, 0)] == [0, 0, 1]
