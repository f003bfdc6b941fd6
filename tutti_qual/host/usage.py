"""Whether a drive is in use, and how. Nothing here writes to a drive or changes its driver."""

import errno
import json
import mmap
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tutti_native.errors import QualError
from tutti_native.pci import Bdf
from tutti_native.process import run
from tutti_qual.host import processes
from tutti_qual.host.drives import (
    SNVME_DRIVER,
    STOCK_DRIVER,
    BlockDevice,
    Drive,
    attribute,
    describe,
    device_number,
    entries,
)
from tutti_qual.host.kernel_users import kernel_uses
from tutti_qual.host.page_cache import is_open_elsewhere
from tutti_qual.host.use import AS_ROOT, UNNAMED
from tutti_qual.host.use import MOUNTED as MOUNTED
from tutti_qual.host.use import OPEN as OPEN
from tutti_qual.host.use import UNKNOWN as UNKNOWN
from tutti_qual.host.use import Use as Use

_PROBE_SECONDS = 60


@dataclass(frozen=True)
class Signature:
    device: str
    type: str
    usage: str
    uuid: str | None


def uses(bdf: Bdf) -> list[Use]:
    """Every sign of use on any namespace or partition of a function. Empty means idle and blank."""
    drive = describe(bdf)
    found = list(driver_uses(drive))
    if drive.driver == STOCK_DRIVER:
        found += _unsettled(drive)
    found += live_uses(drive)
    contents = content_uses(drive)
    if not found and all(use.kind != UNKNOWN for use in contents):
        found += _unnamed(drive)
    return found + contents


def driver_uses(drive: Drive) -> Iterator[Use]:
    """Signs that the function belongs to something other than the stock driver."""
    name = str(drive.bdf)
    override = attribute(drive.bdf.sysfs / "driver_override")
    owner = drive.driver
    if owner in (None, STOCK_DRIVER) and override not in (None, "", "(null)", STOCK_DRIVER):
        cure = f"If that is stale, write an empty line to {drive.bdf.sysfs}/driver_override"
        yield Use("reserved", name, f"is reserved for the driver {override}", cure)
    if owner is None:
        cure = f"Give it back to nvme with `tutti-qual recover {name}`"
        yield Use(UNKNOWN, name, "has no driver, so its serial and contents cannot be read", cure)
    elif owner == SNVME_DRIVER:
        cure = f"Stop what uses it, then run `tutti-qual recover {name}`"
        yield Use("snvme", name, "is already served by snvme for someone else", cure)
    elif owner != STOCK_DRIVER:
        cure = "Stop the guest or program that has it, and give it back to the nvme driver"
        yield Use("vfio" if "vfio" in owner else "driver", name, f"is passed to {owner}", cure)
    if functions := int(attribute(drive.bdf.sysfs / "sriov_numvfs") or 0):
        cure = f"Stop their users and write 0 to {drive.bdf.sysfs}/sriov_numvfs"
        yield Use("sriov", name, f"has {functions} virtual functions", cure)


def _unsettled(drive: Drive) -> Iterator[Use]:
    name, cure = str(drive.bdf), "Look for the cause in the kernel log, and try again"
    if drive.state != "live":
        yield Use(UNKNOWN, name, f"has a controller in the state {drive.state}, not live", cure)
    elif not drive.namespaces and not drive.unresolved:
        yield Use(UNKNOWN, name, "shows no namespace", f"Run `tutti-qual doctor --tgt {name}`")
    for disk in drive.unresolved:
        yield Use(UNKNOWN, disk, "leads to no disk that can be examined", cure)


def live_uses(drive: Drive) -> list[Use]:
    """What holds the drive's disks at this moment."""
    devices = drive.block_devices
    if not devices:
        return []
    nodes = _nodes(drive)
    found = [*_mounts(devices), *_swap(devices), *_holders(devices), *kernel_uses(nodes)]
    # The kernel's own word covers what no table shows: a lazily detached mount, a ZFS pool.
    found += _claims(devices, explained=any(use.kind != UNKNOWN for use in found))
    found += _openers(drive, nodes)
    if not processes.sees_every_process():
        found.append(Use(UNKNOWN, str(drive.bdf), "may be open outside this container", AS_ROOT))
    return list(dict.fromkeys(found))


def _blind(survey: processes.Survey, device: BlockDevice) -> Iterator[Use]:
    if survey.unreadable:
        yield Use(UNKNOWN, device.name, "may be held by processes hidden from us", AS_ROOT)


def _mounts(devices: list[BlockDevice]) -> Iterator[Use]:
    survey = processes.mounts({device.number: device.name for device in devices})
    # Sandboxed services repeat the host's mounts; the first sighting of each is enough.
    first = {(mount.device, mount.mountpoint): mount for mount in reversed(survey.found)}
    for mount in first.values():
        where = "" if mount.pid == os.getpid() else f" in the mount namespace of {mount}"
        yield Use(MOUNTED, mount.device, f"is mounted at {mount.mountpoint}{where}", "Unmount it")
    yield from _blind(survey, devices[0])


def _swap(devices: list[BlockDevice]) -> Iterator[Use]:
    rows = [line.split() for line in (attribute(Path("/proc/swaps")) or "").splitlines()[1:]]
    areas = [processes.unescape(row[0]) for row in rows if row[1] == "partition"]
    active = {processes.block_number(area) for area in areas}
    for device in devices:
        if device.number in active:
            yield Use("swap", device.name, "is active swap", f"Run `swapoff {device.path}`")


def _holders(devices: list[BlockDevice]) -> Iterator[Use]:
    for device in devices:
        for holder in entries(device.sysfs / "holders"):
            what, cure = _holder_kind(holder)
            name = attribute(holder / "dm/name") or holder.name
            yield Use("holder", device.name, f"is held by {what} {name}", cure)


def _holder_kind(holder: Path) -> tuple[str, str]:
    uuid = attribute(holder / "dm/uuid")
    if uuid is not None and uuid.startswith("LVM-"):
        return "the LVM volume", "Deactivate it with `vgchange -an`"
    if uuid is not None and uuid.startswith("CRYPT-"):
        return "the dm-crypt volume", "Close it with `cryptsetup close`"
    if uuid is not None:
        return "the device-mapper device", "Remove it with `dmsetup remove`"
    if (holder / "md").exists():
        return "the md array", "Stop it with `mdadm --stop`"
    if (holder / "bcache").exists():
        return "the bcache device", f"Write 1 to /sys/block/{holder.name}/bcache/stop"
    return "the block device", "Take that device down"


def _claims(devices: list[BlockDevice], *, explained: bool) -> list[Use]:
    found = []
    for device in devices:
        if processes.block_number(device.path) != device.number:
            cure = "Mount devtmpfs on /dev"
            found.append(Use(UNKNOWN, device.name, f"has no node at {device.path}", cure))
            continue
        try:
            os.close(os.open(device.path, os.O_RDONLY | os.O_EXCL))
        except OSError as error:
            if error.errno != errno.EBUSY:
                detail = f"cannot be opened ({error.strerror})"
                cure = AS_ROOT if isinstance(error, PermissionError) else "Read the kernel log"
                found.append(Use(UNKNOWN, device.name, detail, cure))
            elif not explained:
                detail = "is claimed exclusively, by a program, a pool or a detached mount"
                found.append(Use("claimed", device.name, detail, "Find its user and stop it"))
    return found


def _nodes(drive: Drive) -> dict[processes.DeviceId, str]:
    nodes = {(stat.S_IFBLK, device.number): device.name for device in drive.block_devices}
    for folder in drive.characters:
        if number := device_number(folder):
            nodes[stat.S_IFCHR, number] = folder.name
    return nodes


def _openers(drive: Drive, nodes: dict[processes.DeviceId, str]) -> Iterator[Use]:
    survey = processes.openers(nodes)
    disks = {device.name: device for device in drive.block_devices}
    for holder in survey.found:
        if holder.in_ring and holder.device in disks:
            with suppress(OSError):
                if not is_open_elsewhere(disks[holder.device]):
                    continue  # some other file of that name
        how = "registered with an io_uring of" if holder.in_ring else "open in"
        yield Use(OPEN, holder.device, f"is {how} {holder}", "Stop that process")
    yield from _blind(survey, drive.namespaces[0])


def _unnamed(drive: Drive) -> Iterator[Use]:
    """Openers that no table shows. This reads the disks, so it is the last resort."""
    for disk in drive.namespaces:
        try:
            if not is_open_elsewhere(disk):
                continue
        except OSError as error:
            detail = f"cannot be checked for openers ({error.strerror})"
            yield Use(UNKNOWN, disk.name, detail, "Read the kernel log")
            continue
        detail = "is held open by the kernel, a busy io_uring or a descriptor sent over a socket"
        if waiting := processes.with_descriptors_in_flight():
            suspects = ", ".join(str(processes.Holder(disk.name, pid)) for pid in waiting)
            detail += f"; descriptors are waiting for {suspects}"
        yield Use(
            UNNAMED, disk.name, detail, "Stop the export or program that was given it, or reboot"
        )


def signatures(devices: list[BlockDevice]) -> list[Signature]:
    """Every signature that libblkid knows, stale and conflicting ones included."""
    listing = run(
        ["wipefs", "--no-act", "--json", "--output", "DEVICE,TYPE,USAGE,UUID"]
        + [str(device.path) for device in devices],
        timeout=_PROBE_SECONDS,
    ).stdout
    rows = json.loads(listing)["signatures"] if listing.strip() else []
    found = (Signature(row["device"], row["type"], row["usage"] or "", row["uuid"]) for row in rows)
    return list(dict.fromkeys(found))


def content_uses(drive: Drive) -> list[Use]:
    """What the drive's disks hold: partition tables, and filesystem, RAID and pool signatures."""
    devices = drive.block_devices
    if not devices:
        return []
    try:
        found = [_signature_use(signature) for signature in signatures(devices)]
    except QualError as error:
        detail = f"could not be searched for signatures: {' '.join(str(error).split())}"
        cure = AS_ROOT if os.geteuid() else "Check that util-linux is installed and the disk reads"
        return [Use(UNKNOWN, devices[0].name, detail.rstrip("."), cure)]
    signed = {use.device for use in found}
    for disk in drive.namespaces:
        if disk.partitions and disk.name not in signed:
            cure = f"If they are stale, run `partx -d {disk.path}`"
            found.append(Use("partition table", disk.name, "has partitions", cure))
        found += _unreadable(disk)
    return found


def _signature_use(signature: Signature) -> Use:
    cure = (
        f"If nobody needs its data, erase that with `wipefs --all {Path('/dev', signature.device)}`"
    )
    if signature.usage == "partition-table":
        detail = f"bears a partition table ({signature.type})"
        return Use("partition table", signature.device, detail, cure)
    return Use("signature", signature.device, f"bears the signature of {signature.type}", cure)


def _unreadable(disk: BlockDevice) -> Iterator[Use]:
    """wipefs finds nothing on a disk that it cannot read, and a locked drive is not a blank one."""
    cure = "Unlock it, or format the namespace without metadata"
    if disk.size_bytes < disk.block_size:
        yield Use(UNKNOWN, disk.name, "shows no capacity", cure)
        return
    try:
        fd = os.open(disk.path, os.O_RDONLY | os.O_DIRECT)
        try:
            with mmap.mmap(-1, disk.block_size) as block:
                for offset in (0, disk.size_bytes - disk.block_size):
                    os.preadv(fd, [block], offset)
        finally:
            os.close(fd)
    except OSError as error:
        yield Use(UNKNOWN, disk.name, f"cannot be read ({error.strerror})", cure)
