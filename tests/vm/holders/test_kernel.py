"""The kernel's own users of a drive."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest

from tutti_qual.drive import guard

from ..guard.rig import sh

pytestmark = [pytest.mark.safe, pytest.mark.once, pytest.mark.vm_only]

# $D is the disk, $C its controller and $P the other port's.
NVMET = "/sys/kernel/config/nvmet/subsystems/lab"
LIO = "/sys/kernel/config/target/core"
GADGET = "/sys/kernel/config/usb_gadget/lab/functions/mass_storage.0"


def namespace(path, buffered=0):
    return (
        f"modprobe nvmet; mkdir -p {NVMET}/namespaces/1; cd {NVMET}/namespaces/1; "
        f"echo {buffered} > buffered_io; printf %s {path} > device_path; echo 1 > enable"
    )


def passthru(path):
    return (
        f"modprobe nvmet; mkdir -p {NVMET}; cd {NVMET}/passthru; "
        f"printf %s {path} > device_path; echo 1 > enable"
    )


def backstore(kind, control):
    folder = f"{LIO}/{kind}_0/lab"
    module = {"fileio": "target_core_file", "iblock": "target_core_iblock"}[kind]
    make = f"modprobe {module}; mkdir -p {folder}; cd {folder}; echo {control} > control"
    return f"{make}; echo 1 > enable", f"rmdir {folder}", "backstore lab. Delete that"


UNEXPORT = f"echo 0 > {NVMET}/namespaces/1/enable"
UNPASS = f"echo 0 > {NVMET}/passthru/enable"
ALIAS = "cp -a {} /dev/alias; {}; rm /dev/alias"
CASES = {
    "nvmet passthru": (passthru("$C"), UNPASS, f"NVMe target. Write 0 to {NVMET}/passthru/enable"),
    "nvmet passthru of the other port": (passthru("$P"), UNPASS, "passed through"),
    "nvmet passthru of a deleted node": (
        ALIAS.format("$C", passthru("/dev/alias")),
        UNPASS,
        "may be behind /dev/alias",
    ),
    "nvmet block": (namespace("$D"), UNEXPORT, f"Write 0 to {NVMET}/namespaces/1/enable"),
    "nvmet file": (namespace("$D", buffered=1), UNEXPORT, "is exported by the NVMe target"),
    "nvmet of a deleted node": (
        ALIAS.format("$D", namespace("/dev/alias")),
        UNEXPORT,
        "is held open by the kernel",
    ),
    "lio fileio": backstore("fileio", "fd_dev_name=$D"),
    "lio iblock": backstore("iblock", "udev_path=$D"),
    "usb gadget": (
        f"modprobe usb_f_mass_storage; mkdir -p {GADGET}; echo $D > {GADGET}/lun.0/file",
        f"echo > {GADGET}/lun.0/file",
        "is exported by a USB gadget",
    ),
    "resume": ("echo $D > /sys/power/resume", "echo 1:0 > /sys/power/resume", "hibernation"),
}


@contextmanager
def configfs():
    sh("modprobe configfs; mount -t configfs none /sys/kernel/config")
    try:
        yield
    finally:
        sh("umount /sys/kernel/config")


@pytest.fixture(scope="module")
def mounted():
    with configfs():
        yield


def shell(rig, script):
    sh(f"D={rig.disk}; C={rig.controller}; P={rig.other_port}; {script}")


def test_an_export_is_named_though_configfs_is_mounted_nowhere(rig):
    with configfs():
        shell(rig, namespace("$D"))
    try:
        mounts = Path("/proc/self/mountinfo").read_text(), os.listdir("/proc/self/fd")
        assert "configfs" not in mounts[0]
        rig.assert_refused("is exported by the NVMe target")
        assert (Path("/proc/self/mountinfo").read_text(), os.listdir("/proc/self/fd")) == mounts
    finally:
        with configfs():
            sh(f"{UNEXPORT}; rmdir {NVMET}/namespaces/1")


@pytest.mark.parametrize("name", CASES)
def test_a_drive_that_the_kernel_uses_is_refused_untouched(rig, mounted, name):
    make, undo, says = CASES[name]
    shell(rig, make)
    try:
        rig.assert_refused(says)
    finally:
        shell(rig, undo)


def test_the_export_of_another_drive_is_no_use_of_this_one(rig, mounted):
    shell(rig, namespace(rig.neighbour))
    try:
        guard.check(rig.target, allowed=True)
    finally:
        sh(UNEXPORT)
