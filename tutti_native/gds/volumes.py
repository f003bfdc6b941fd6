"""The block devices below a filesystem, and which of them keep its data off the direct path."""

import re
from pathlib import Path

from tutti_native.gds.precondition import Precondition, read

# A layer describes itself by its name, its device-mapper uuid and name, and its MD level. LVM
# tells what a volume is only by the names of the hidden volumes below it.
_THROUGH_THE_CPU = {
    r"uuid=CRYPT-(VERITY|INTEGRITY)|uuid=(VERITY|INTEGRITY)-|name=\S+_imeta\b": "checks its data",
    r"uuid=CRYPT-": "is encrypted",
    r"level=raid[456]\b": "is a parity RAID",
    r"uuid=VDO-|name=\S+[_-](vdata|vpool)\b": "compresses its data",
    r"^bcache|name=\S+[_-](cdata|corig|wcorig|cvol)\b": "is a cache",
    r"uuid=(part\d+-)?mpath-": "is a device-mapper multipath",
}
_DOUBTFUL = {
    "cuda": r"uuid=\S|level=(?!raid0\b)\S",  # cuFile promises only drives and MD's RAID 0
    "hip": r"name=\S+_rimage_\d",  # an LVM RAID, which may have parity
}


def layers(device: Path) -> list[Path]:
    """The whole device, and all that lies below it, from the top down."""
    device = device.resolve()
    if (device / "partition").exists():
        device = device.parent
    return [device, *(each for below in sorted(device.glob("slaves/*")) for each in layers(below))]


def disks(device: Path) -> list[Path]:
    """The whole disks under a partition, or under a device-mapper or MD volume."""
    return [layer for layer in layers(device) if not any(layer.glob("slaves/*"))]


def fabric(disk: Path) -> str | None:
    """The transport of an NVMe disk that is not local. A multipath disk lies beside its paths."""
    files = (disk.parent / "transport", *sorted(disk.parent.glob("nvme*/transport")))
    transports = ((read(file) or "pcie").strip() for file in files)
    return next((each for each in transports if each != "pcie"), None)


def _description(layer: Path) -> str:
    files = (layer / name for name in ("dm/uuid", "dm/name", "md/level"))
    return " ".join([layer.name, *(f"{file.name}={(read(file) or '').strip()}" for file in files)])


def obstacle(device: Path, profile: str, wants_p2pdma: bool) -> Precondition | None:
    """The first thing between the filesystem and its drives that direct transfers cannot pass."""
    described = {layer.name: _description(layer) for layer in layers(device)}
    plain = "put the folder on a drive itself, or on an MD RAID 0"
    for pattern, what in _THROUGH_THE_CPU.items():
        for name, description in described.items():
            if re.search(pattern, description):
                text = f"and the volume {name} {what}, which rules out direct transfers"
                return Precondition("drive", False, text, plain)
    for transport in filter(None, map(fabric, disks(device))):
        text = f"which is NVMe over Fabrics with the transport {transport}"
        if transport != "rdma":
            return Precondition("drive", False, text, "use a local drive, or connect over RDMA")
        if wants_p2pdma:
            cure = "unset use_pci_p2pdma, and use nvidia-fs"
            return Precondition("drive", False, f"{text}; P2PDMA serves only local drives", cure)
    for name, description in described.items():
        if re.search(_DOUBTFUL[profile], description):
            text = f"and not every release reaches through a volume like {name}"
            return Precondition("drive", False, text, plain, is_certain=False)
    return None
