"""What the kernel itself has been told to use a drive for, mostly with no exclusive claim."""

import ctypes
import errno
import fcntl
import glob
import os
import re
import stat
import struct
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from tutti_qual.host.drives import attribute, entries
from tutti_qual.host.processes import DeviceId, identify
from tutti_qual.host.use import AS_ROOT, UNKNOWN, Use

_CONFIGFS = "/sys/kernel/config"
_FSOPEN, _FSCONFIG, _FSMOUNT = 430, 431, 432  # the same on every architecture
_CLOEXEC, _FSCONFIG_CMD_CREATE = 1, 6
_LOOP_GET_STATUS64 = 0x4C05
_LOOP_INFO = struct.Struct("=16xQ208x")  # struct loop_info64: lo_rdevice


class Setting(NamedTuple):
    """Files that name a device. In the texts, {0} is a file's folder and {1} the folder's name."""

    files: str
    detail: str
    cure: str
    pattern: str = "(.+)"  # finds a path or MAJOR:MINOR in the file
    base: int = 10


_DISABLE = "Write 0 to {0}/enable"
_PASSTHRU = Setting(
    "nvmet/subsystems/*/passthru/device_path", "is passed through by the NVMe target", _DISABLE
)
_IN_CONFIGFS = (
    _PASSTHRU,
    Setting(
        "nvmet/subsystems/*/namespaces/*/device_path", "is exported by the NVMe target", _DISABLE
    ),
    Setting(
        "target/core/*/*/info",
        "backs the SCSI target's backstore {1}",
        "Delete that with targetcli, or remove {0}",
        r"(?:File|UDEV PATH): (.+?)  (?:Size|readonly):",
    ),
    Setting(
        "usb_gadget/*/functions/mass_storage.*/lun.*/file",
        "is exported by a USB gadget",
        "Write an empty line to {0}/file",
    ),
)
_IN_SYSFS = (
    Setting(
        "bus/xen-backend/devices/vbd-*/physical_device",
        "is given to a Xen guest as {1}",
        "Detach it with `xl block-detach`",
        base=16,
    ),
    Setting(
        "class/rnbd-server/ctl/devices/*/block_dev/dev",
        "is exported by the RNBD server",
        "Unmap it on its clients",
    ),
    Setting("block/zram*/backing_dev", "backs {1}", "Run `zramctl --reset /dev/{1}`"),
    Setting(
        "class/mtd/mtd*/name", "backs the MTD device {1}", "Unload block2mtd", "block2mtd: (.+)"
    ),
    Setting("module/pstore_blk/parameters/blkdev", "keeps crash logs", "Unload pstore_blk"),
    Setting(
        "power/resume",
        "is where the host resumes from after hibernation",
        "Name another device in {0}/resume, or boot without `resume=`",
    ),
)


def kernel_uses(nodes: Mapping[DeviceId, str]) -> list[Use]:
    """The kernel's uses of these block and character devices."""
    found = [*_loops(nodes), *_named(_IN_SYSFS, "/sys", "/sys", nodes)]
    # Asking for a filesystem that the kernel does not have yet would load its module.
    if "configfs" in (attribute("/proc/filesystems") or "").split():
        try:
            with _configfs() as root:
                found += _named(_IN_CONFIGFS, root, _CONFIGFS, nodes)
        except OSError as error:
            detail = f"may be exported, for configfs cannot be read ({error.strerror})"
            found.append(Use(UNKNOWN, _first(nodes), detail, f"Mount it on {_CONFIGFS}"))
    return found


def _first(nodes: Mapping[DeviceId, str]) -> str:
    return next(iter(nodes.values()))


@contextmanager
def _configfs() -> Iterator[str]:
    """Exports outlive the mount that made them. A mount attached nowhere shows them, unseen."""
    if os.path.ismount(_CONFIGFS):
        yield _CONFIGFS
        return
    syscall = ctypes.CDLL(None, use_errno=True).syscall

    def call(*arguments: object) -> int:
        if (result := int(syscall(*arguments))) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return result

    with ExitStack() as opened:
        opened.callback(os.close, context := call(_FSOPEN, b"configfs", _CLOEXEC))
        call(_FSCONFIG, context, _FSCONFIG_CMD_CREATE, None, None, 0)
        opened.callback(os.close, mount := call(_FSMOUNT, context, _CLOEXEC, 0))
        yield f"/proc/self/fd/{mount}"


def _named(
    settings: tuple[Setting, ...], root: str, shown_as: str, nodes: Mapping[DeviceId, str]
) -> Iterator[Use]:
    for setting in settings:
        for file in sorted(glob.glob(setting.files, root_dir=root)):
            folder = os.path.dirname(file)
            match = re.search(setting.pattern, attribute(f"{root}/{file}") or "")
            if not match or attribute(f"{root}/{folder}/enable") == "0":
                continue
            words = f"{shown_as}/{folder}", os.path.basename(folder)
            detail, cure = setting.detail.format(*words), setting.cure.format(*words)
            device = _device(match[1], setting.base)
            if device and device in nodes:
                yield Use("kernel", nodes[device], detail, cure)
            elif setting is _PASSTHRU and not (device and device[0] == stat.S_IFCHR):
                # A disk whose path has gone still shows as open. A controller shows nothing.
                detail = f"may be behind {match[1]}, which is gone and {detail}"
                yield Use(UNKNOWN, _first(nodes), detail, cure)


def _device(text: str, base: int) -> DeviceId | None:
    if text.startswith("/"):
        return identify(text)
    digits = r"[\da-f]+" if base == 16 else r"\d+"
    match = re.fullmatch(f"({digits}):({digits})", text)
    return (stat.S_IFBLK, os.makedev(int(match[1], base), int(match[2], base))) if match else None


def _loops(nodes: Mapping[DeviceId, str]) -> Iterator[Use]:
    for folder in entries(Path("/sys/block")):
        if not os.path.exists(f"{folder}/loop"):
            continue
        node = f"/dev/{folder.name}"
        # The backing path may be deleted or in another namespace; the loop driver knows the number.
        try:
            with open(node, "rb", buffering=0) as loop:
                status = fcntl.ioctl(loop, _LOOP_GET_STATUS64, bytes(_LOOP_INFO.size))
        except OSError as error:
            if error.errno not in (errno.ENXIO, errno.ESTALE):  # detached; backed by a lost file
                yield Use(UNKNOWN, _first(nodes), "may be backing a loop device", AS_ROOT)
            continue
        if name := nodes.get((stat.S_IFBLK, _LOOP_INFO.unpack(status)[0])):
            yield Use("loop", name, f"backs the loop device {node}", f"Run `losetup -d {node}`")
