"""Holders that the guest of tests/vm/holders does not show, in the kernel's own words."""

import os
import stat

import pytest

from tutti_qual.drive import guard
from tutti_qual.host import kernel_users, processes
from tutti_qual.host.use import OPEN, UNNAMED, Use

NODES = {(stat.S_IFBLK, os.makedev(259, 16)): "nvme3n1", processes.identify("/dev/null"): "null"}


@pytest.mark.parametrize(
    ("file", "text", "says"),
    [
        ("bus/xen-backend/devices/vbd-7-51712/physical_device", "103:10", "guest as vbd-7-51712"),
        ("bus/xen-backend/devices/vbd-7-51712/physical_device", "259:16", None),
        ("class/rnbd-server/ctl/devices/nvme3n1/block_dev/dev", "259:16", "the RNBD server"),
        ("class/mtd/mtd0/name", "block2mtd: /dev/null", "the MTD device mtd0"),
        ("module/pstore_blk/parameters/blkdev", "/dev/null", "keeps crash logs"),
        ("block/zram0/backing_dev", "/dev/null", "backs zram0"),
        ("power/resume", "0:0", None),
        ("block/zram0/backing_dev", "none", None),
    ],
)
def test_a_setting_is_a_use_only_if_it_names_the_drive(tmp_path, file, text, says):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"{text}\n")
    found = kernel_users._named(kernel_users._IN_SYSFS, str(tmp_path), "/sys", NODES)
    assert [says in str(use) for use in found] == ([True] if says else [])


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ("UserFiles:\t2\n    0: <none>\n    1: ng0n1\n", ["<none>", "ng0n1"]),
        ("UserFiles:\t2\n    1: /dev/a\\040b\n", ["/dev/a b"]),
        ("UserFiles:\t2\n", []),
    ],
    ids=["up to 6.12", "later", "busy"],
)
def test_a_ring_gives_its_files_and_not_its_buffers(tmp_path, files, names):
    (tmp_path / "fdinfo").write_text(f"SqThread:\t-1\n{files}UserBufs:\t1\n    0: 0x7f00/4096\n")
    assert processes._registered(str(tmp_path / "fdinfo")) == names


@pytest.mark.parametrize(("kind", "refused"), [(UNNAMED, False), (OPEN, True)])
def test_a_holder_with_no_name_gets_longer_to_let_go(monkeypatch, kind, refused):
    monkeypatch.setattr(guard, "_GLANCE_SECONDS", -1)
    monkeypatch.setattr(guard, "_PROBE_SECONDS", 600)
    looks = iter([[Use(kind, "nvme3n1", "is held", "Stop it")], []])
    assert bool(guard.lasting(lambda: next(looks))) == refused
