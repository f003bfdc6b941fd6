"""Every kind of use is refused, and the refusal changes neither a byte nor the driver."""

import mmap
import os
from dataclasses import replace
from typing import NamedTuple

import pytest

from tutti_native.pci import Bdf
from tutti_native.snvme import raw
from tutti_qual.drive import guard, module
from tutti_qual.drive.guard import RefusalError
from tutti_qual.drive.health import Controller
from tutti_qual.host import usage
from tutti_qual.host.drives import describe, nvme_functions

from .rig import MARKS, Child, await_disks, binding_of, checksum, lab_site, one_test, sh, worker

pytestmark = MARKS


class Case(NamedTuple):
    """Shell scripts, in which $D is the disk and $M an empty folder."""

    make: str
    kind: str
    says: str
    undo: str = ""


MKFS = "mkfs.ext4 -q -E nodiscard,lazy_journal_init=1 -O ^has_journal {} 8M"
MOUNT = MKFS.format("$D") + "; mount -t ext4 -o ro $D $M"
PARTITION = "echo ',16M' | sfdisk -q --label {} $D"
ARRAY = (
    "modprobe raid1; mdadm -q --create /dev/md9 --run --level=1 --size=8M --metadata=1.2 "
    "--bitmap=none --raid-devices=2 $D missing </dev/null"
)
LVM = "--config 'activation{udev_sync=0 udev_rules=0} devices{obtain_device_list_from_udev=0}'"
CASES = {
    "mounted": Case(MOUNT, "mounted", "is mounted at /", "umount $M"),
    "mounted partition": Case(
        f"{PARTITION.format('dos')}; {MKFS.format('${D}p1')}; mount -t ext4 -o ro ${{D}}p1 $M",
        "mounted",
        "p1 is mounted",
        "umount $M",
    ),
    "swap": Case("mkswap -q $D 4096; swapon $D", "swap", "is active swap", "swapoff $D"),
    "lvm": Case(
        f"modprobe dm-mod; printf '%s\\n' \"vgcreate -q {LVM} --devices $D vg $D\" "
        f'"lvcreate -q {LVM} --devices $D -Zn -L4M -n data vg" | lvm',
        "holder",
        "the LVM volume vg-data",
        "dmsetup --noudevsync remove vg-data",
    ),
    "md": Case(
        f"{ARRAY}; mdadm --readonly /dev/md9", "holder", "the md array md9", "mdadm --stop /dev/md9"
    ),
    "dm-crypt without a header": Case(
        "modprobe -a dm-crypt ecb aes_generic; head -c 32 /dev/urandom | DM_DISABLE_UDEV=1 "
        "cryptsetup open --type plain --cipher aes-ecb --key-size 256 --key-file - $D secret",
        "holder",
        "the dm-crypt volume secret",
        "dmsetup --noudevsync remove secret",
    ),
    "bcache": Case(
        "modprobe bcache; make-bcache -B $D; echo $D > /sys/fs/bcache/register; "
        "until [ -e /sys/block/${D##*/}/bcache/dev ]; do sleep 0.1; done",
        "holder",
        "the bcache device",
        "echo 1 > /sys/block/${D##*/}/bcache/stop; "
        "while [ -e /sys/block/${D##*/}/bcache ] || ! wipefs -aq $D; do sleep 0.1; done",
    ),
    "loop through a deleted node": Case(
        "modprobe loop; cp -a $D /dev/alias; losetup /dev/loop5 /dev/alias; rm /dev/alias",
        "loop",
        "backs the loop device /dev/loop5",
        "losetup -d /dev/loop5",
    ),
    "gpt": Case(PARTITION.format("gpt"), "partition table", "(gpt)"),
    "backup gpt alone": Case(
        f"{PARTITION.format('gpt')}; partx -d $D; dd if=/dev/zero of=$D bs=512 seek=1 count=33",
        "partition table",
        "partition table",
    ),
    "filesystem": Case(MKFS.format("$D"), "signature", "ext4"),
    "stopped raid member": Case(f"{ARRAY}; mdadm --stop /dev/md9", "signature", "linux_raid"),
}


@pytest.fixture
def lab(site, small):
    return lab_site(site, small[1])


@pytest.fixture
def disk(lab):
    """The last namespace of the multipath drive, which is the easiest to overlook."""
    path = describe(lab.target.bdf).namespaces[-1].path
    yield path
    sh(f"wipefs -aq {path}; dd if=/dev/zero of={path} bs=1M count=9; blockdev --rereadpt {path}")


def refusal(site):
    with (
        pytest.raises(RefusalError) as refused,
        worker(site) as drive_session,
        one_test(drive_session),
    ):
        drive_session.drive.bound()
    assert not module.is_loaded()
    return refused.value


def harmless_refusal(site, disk):
    bdf = site.target.bdf
    before = checksum(disk), binding_of(bdf)
    error = refusal(site)
    assert (checksum(disk), binding_of(bdf)) == before
    return error


def assert_names(error, kind, says):
    assert any(use.kind == kind and says in str(use) for use in error.uses), str(error)


@pytest.mark.parametrize("name", CASES)
def test_a_drive_in_use_is_refused_untouched(lab, disk, tmp_path, name):
    case, names = CASES[name], f"D={disk}; M={tmp_path}; "
    sh(names + case.make)
    try:
        assert_names(harmless_refusal(lab, disk), case.kind, case.says)
    finally:
        sh(names + (case.undo or ":"))


def test_a_mount_in_another_namespace_is_refused(lab, disk, tmp_path):
    sh(MKFS.format(disk))
    script = f"mount -t ext4 -o ro {disk} {tmp_path}; touch {tmp_path}.done; exec sleep 600"
    with Child(lambda _: os.execvp("unshare", ["unshare", "-m", "sh", "-ec", script])) as child:
        sh(f"until [ -e {tmp_path}.done ]; do sleep 0.05; done")
        error = harmless_refusal(lab, disk)
    assert_names(error, "mounted", f"mount namespace of process {child.pid}")


def test_a_lazily_detached_mount_is_refused(lab, disk, tmp_path):
    sh(f"D={disk}; M={tmp_path}; {MOUNT}")
    folder = os.open(tmp_path, os.O_RDONLY)
    try:
        sh(f"umount -l {tmp_path}")
        assert_names(harmless_refusal(lab, disk), "claimed", "exclusively")
    finally:
        os.close(folder)


def hold_open(path, pause):
    with open(path, "rb"):
        pause()


def hold_mapped(path, pause):
    with open(path, "rb") as file:
        raw.mmap(4096, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno())
    pause()


@pytest.mark.parametrize("how", ["open", "mapped", "pass-through"])
def test_a_blank_disk_that_a_process_holds_is_refused(lab, disk, how):
    path = describe(lab.target.bdf).controller_node if how == "pass-through" else disk
    hold = hold_mapped if how == "mapped" else hold_open
    with Child(lambda pause: hold(path, pause)) as child:
        child.await_ready()
        assert_names(harmless_refusal(lab, disk), "open", f"process {child.pid}")


@pytest.mark.parametrize(
    ("driver", "kind", "says"),
    [("vfio-pci", "vfio", "passed to vfio-pci"), (None, "unknown", "has no driver")],
)
def test_a_drive_without_the_stock_driver_is_refused(
    lab, small, disk, monkeypatch, driver, kind, says
):
    bdf, disks, before = lab.target.bdf, len(describe(lab.target.bdf).namespaces), checksum(disk)
    rebind = f"echo {{}} > {bdf.sysfs}/driver_override; echo {bdf} > /sys/bus/pci/drivers_probe"
    unbind = f"[ ! -e {bdf.sysfs}/driver ] || echo {bdf} > {bdf.sysfs}/driver/unbind"
    sh(unbind)
    try:
        if driver:
            sh(f"modprobe vfio-pci; {rebind.format(driver)}")
        binding = binding_of(bdf)
        assert_names(refusal(lab), kind, says)
        assert binding_of(bdf) == binding and bdf.driver() == driver
        if driver:  # the other drive is of the same make, and QEMU may not call it multi-port
            monkeypatch.setattr(Controller, "may_have_another_port", lambda _: True)
            assert_names(refusal(replace(lab, target=small[0])), "unknown", "another port")
    finally:
        sh(f"{unbind}; {rebind.format('')}")
        await_disks(bdf, disks)
    assert checksum(describe(bdf).namespaces[-1].path) == before


def test_a_mount_is_seen_without_native_multipath(lab, tmp_path):
    counts = {bdf: len(describe(bdf).namespaces) for bdf in nvme_functions()}

    def reload_nvme(multipath):
        sh(f"rmmod nvme nvme_core; modprobe nvme_core multipath={multipath}; modprobe nvme")
        for bdf, count in counts.items():
            await_disks(bdf, count)

    reload_nvme("N")
    disk = describe(lab.target.bdf).namespaces[-1]
    try:
        assert str(lab.target.bdf) in str(disk.sysfs)
        guard.check(lab.target, allowed=True)
        sh(f"D={disk.path}; M={tmp_path}; {MOUNT}")
        assert_names(refusal(lab), "mounted", str(tmp_path))
    finally:
        sh(f"umount {tmp_path} || :; wipefs -aq {disk.path}")
        reload_nvme("Y")


@pytest.mark.parametrize(
    ("target", "allowed", "says"),
    [
        ({}, False, "pass --allow-destructive"),
        ({"scratch": False}, True, "`scratch: true`"),
        ({"serial": None}, True, "give its `serial`"),
        ({"serial": "OTHER"}, True, "its serial is TQVM0002, but the inventory says OTHER"),
        ({"serial": "TQVM0001"}, True, "serial TQVM0001 is now at 0000:00:04.0"),
    ],
    ids=["no flag", "not scratch", "no serial", "wrong serial", "moved"],
)
def test_a_drive_that_was_not_given_is_refused_untouched(lab, disk, target, allowed, says):
    site = replace(lab, target=replace(lab.target, **target), allow_destructive=allowed)
    bindings = [binding_of(bdf) for bdf in nvme_functions()]
    assert says in str(harmless_refusal(site, disk))
    assert [binding_of(bdf) for bdf in nvme_functions()] == bindings


@pytest.mark.parametrize(
    ("address", "serial", "says"),
    [
        ("00:1e.0", None, "no such PCI function"),
        ("00:00.0", None, "not an NVMe controller"),
        ("00:1e.0", "TQVM0001", "is now at 0000:00:04.0"),
    ],
)
def test_an_address_that_holds_no_drive_is_refused(lab, address, serial, says):
    target = replace(lab.target, bdf=Bdf.parse(address), serial=serial)
    assert says in str(refusal(replace(lab, target=target)))


def test_the_guard_runs_again_just_before_the_bind(lab, disk):
    with worker(lab) as drive_session, one_test(drive_session):
        sh(MKFS.format(disk))
        binding = binding_of(lab.target.bdf)
        for take in ("bound", "unbound", "raw_bind", "allow_raw_changes"):
            with pytest.raises(RefusalError, match="ext4"):
                getattr(drive_session.drive, take)()
        assert binding_of(lab.target.bdf) == binding


def test_no_filesystem_is_made_over_one_that_appeared_while_bound(lab):
    with worker(lab) as drive_session, one_test(drive_session):
        drive_session.drive.bound()
        sh(f"mkswap -q {drive_session.drive.disk} 4096")
        with pytest.raises(RefusalError, match="swap"), drive_session.drive.filesystem():
            pass
        sh(f"wipefs -aq {drive_session.drive.disk}")


def test_a_namespace_that_the_kernel_does_not_show_is_refused(lab, monkeypatch):
    assert Controller(describe(lab.target.bdf).controller_node).active_namespaces() == {1, 2}
    monkeypatch.setattr(Controller, "active_namespaces", lambda _: {1, 2, 3})
    assert_names(refusal(lab), "unknown", "namespace 3")


def test_a_user_who_cannot_look_gets_unknown_not_idle(lab):
    def look(_):
        os.setuid(65534)
        assert {use.kind for use in usage.uses(lab.target.bdf)} == {"unknown"}
        with pytest.raises(Exception, match="needs root"), worker(lab):
            pass

    assert usage.uses(lab.target.bdf) == []
    with Child(look) as child:
        assert child.wait() == 0
