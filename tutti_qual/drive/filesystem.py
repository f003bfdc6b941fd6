"""A scratch ext4 filesystem that can always be told from anyone else's."""

import os
import uuid
from pathlib import Path

from tutti_native.pci import Bdf
from tutti_native.process import run
from tutti_qual.drive.guard import RefusalError
from tutti_qual.drive.journal import Journal
from tutti_qual.drive.locks import RUN_DIR
from tutti_qual.host import usage
from tutti_qual.host.drives import BlockDevice, describe

_BLOCK = 4096
_SIZE = 128 << 20
_SECONDS = 120


def _mountpoint(bdf: Bdf) -> Path:
    return RUN_DIR / f"mount-{bdf}"


def make(bdf: Bdf, disk: BlockDevice, journal: Journal) -> Path:
    """Make the filesystem at the start of `disk` and mount it."""
    # Away from a terminal, mkfs overwrites whatever is there without asking.
    if found := usage.signatures([disk]):
        raise RefusalError(bdf, f"{disk.name} has gained the signature of {found[0].type}.")
    identity, mountpoint = str(uuid.uuid4()), _mountpoint(bdf)
    journal.note("filesystem", {"uuid": identity})
    blocks = min(_SIZE, disk.size_bytes) // _BLOCK
    options = ["-q", "-b", str(_BLOCK), "-U", identity, "-E", "nodiscard,lazy_journal_init=1"]
    run(["mkfs.ext4", *options, disk.path, str(blocks)], timeout=_SECONDS)
    mountpoint.mkdir(exist_ok=True)
    run(["mount", "-t", "ext4", "-o", "noinit_itable", disk.path, mountpoint], timeout=_SECONDS)
    return mountpoint


def unmount(bdf: Bdf) -> list[str]:
    mountpoint = _mountpoint(bdf)
    # os.path.ismount would ask the filesystem, whose disk may be gone.
    mounted = f" {mountpoint} ".encode() in Path("/proc/self/mountinfo").read_bytes()
    if mounted:
        run(["umount", mountpoint], timeout=_SECONDS)
    if os.path.isdir(mountpoint):
        mountpoint.rmdir()
    return [f"unmounted {mountpoint}"] if mounted else []


def wipe(bdf: Bdf, journal: Journal) -> list[str]:
    """Erase the signature that bears the recorded UUID, and no other."""
    identity, disks = journal.get("filesystem")["uuid"], describe(bdf).namespaces
    if not disks:
        return []  # the record stays until there is a disk to look at
    ours = [found for found in usage.signatures(list(disks)) if found.uuid == identity]
    for found in ours:
        run(
            ["wipefs", "--all", "--types", found.type, Path("/dev", found.device)], timeout=_SECONDS
        )
    journal.drop("filesystem")
    return [f"wiped the scratch filesystem {identity} from {found.device}" for found in ours]
