"""This host's NVMe functions and the block devices behind each, read from sysfs."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tutti_native.pci import Bdf

STOCK_DRIVER = "nvme"
SNVME_DRIVER = "snvme"
_NVME_CLASS = "0x010802"
_BLOCK, _PCI = "/sys/block", "/sys/bus/pci/devices"
_CONTROLLER_FOLDERS = (STOCK_DRIVER, SNVME_DRIVER)


def attribute(path: str | Path) -> str | None:
    """A sysfs attribute without its padding, or None if it cannot be read."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().decode(errors="replace").strip(" \t\n\0")
    except OSError:
        return None


def entries(folder: Path) -> list[Path]:
    """What a folder holds. Folders in sysfs come and go, so a missing one is empty."""
    return [folder / name for name in _names(folder)]


def device_number(folder: str | Path) -> int | None:
    """The device number that a sysfs folder gives, if it has one."""
    major, _, minor = (attribute(f"{folder}/dev") or "").partition(":")
    return os.makedev(int(major), int(minor)) if minor else None


@dataclass(frozen=True)
class BlockDevice:
    """A namespace's disk, or a partition of one."""

    sysfs: Path
    number: int
    size_bytes: int
    block_size: int
    nsid: int | None = None
    partitions: tuple["BlockDevice", ...] = ()

    @property
    def name(self) -> str:
        return self.sysfs.name

    @property
    def path(self) -> Path:
        return Path("/dev") / self.name


@dataclass(frozen=True)
class Drive:
    """What the kernel knows of an NVMe function. Without a driver, that is only its address."""

    bdf: Bdf
    driver: str | None
    controller: Path | None = None  # in sysfs
    state: str | None = None
    serial: str | None = None
    model: str | None = None
    firmware: str | None = None
    # Every disk that may reach this function's media: its own, and those of its NVM subsystem
    # (multipath heads, and the disks of the other ports of a dual-port drive).
    namespaces: tuple[BlockDevice, ...] = ()
    unresolved: tuple[str, ...] = ()  # paths and disks that lead to no usable device
    characters: tuple[Path, ...] = ()  # sysfs folders of its character devices

    @property
    def block_devices(self) -> list[BlockDevice]:
        return [device for disk in self.namespaces for device in (disk, *disk.partitions)]

    @property
    def controller_node(self) -> Path | None:
        return Path("/dev") / self.controller.name if self.controller else None


def is_nvme(bdf: Bdf) -> bool:
    return attribute(f"{_PCI}/{bdf}/class") == _NVME_CLASS


def nvme_functions() -> list[Bdf]:
    """Every NVMe function on the PCI bus, whichever driver holds it."""
    functions = (Bdf.parse(name) for name in _names(_PCI))
    return sorted(filter(is_nvme, functions))


def find_by_serial(serial: str) -> list[Bdf]:
    """The functions that report this serial. A dual-port drive has two."""
    return [bdf for bdf in nvme_functions() if describe(bdf).serial == serial.strip()]


def describe(bdf: Bdf) -> Drive:
    """Look at a function without sending it anything."""
    function = _target(f"{_PCI}/{bdf}")
    controllers = (
        f"{function}/{folder}/{name}"
        for folder in _CONTROLLER_FOLDERS
        for name in _names(f"{function}/{folder}")
    )
    controller = next(controllers, None)
    relatives = list(_subsystem(controller)) if controller else []
    disks, unresolved = _disks([function, *relatives])
    if controller is None:
        return Drive(bdf, bdf.driver(), namespaces=disks, unresolved=unresolved)
    children = (child for folder in (controller, *relatives) for child in _subfolders(folder))
    nodes = filter(_is_character_device, (*relatives, *children))
    return Drive(
        bdf,
        bdf.driver(),
        Path(controller),
        state=attribute(f"{controller}/state"),
        serial=attribute(f"{controller}/serial") or None,
        model=attribute(f"{controller}/model"),
        firmware=attribute(f"{controller}/firmware_rev"),
        namespaces=disks,
        unresolved=unresolved,
        characters=tuple(map(Path, (controller, *nodes))),
    )


# The guard looks many times a run, and in an emulated guest pathlib would be most of its cost.
def _names(folder: str | Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def _subfolders(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as listing:
            return sorted(entry.path for entry in listing if entry.is_dir(follow_symlinks=False))
    except FileNotFoundError:
        return []


def _target(link: str) -> str:
    """Where a link in sysfs leads; anything else leads to itself."""
    try:
        return os.path.normpath(os.path.join(os.path.dirname(link), os.readlink(link)))
    except OSError:
        return link


def _is_character_device(folder: str) -> bool:
    """Whether a folder is a controller, or a pass-through node such as ng0n1."""
    return os.path.exists(f"{folder}/dev") and not os.path.exists(f"{folder}/queue")


def _subsystem(controller: str) -> Iterator[str]:
    """The folders of the controller's NVM subsystem and of that subsystem's other controllers."""
    own = os.path.basename(controller)
    families = (name for name in _names("/sys/class") if "nvme" in name and "subsystem" in name)
    for family in families:
        for name in _names(f"/sys/class/{family}"):
            subsystem = _target(f"/sys/class/{family}/{name}")
            if _target(f"{subsystem}/{own}") != controller:
                continue
            yield subsystem
            for member in _names(subsystem):
                if member != own and os.path.exists(f"{subsystem}/{member}/cntlid"):
                    yield _target(f"{subsystem}/{member}")


def _disks(roots: list[str]) -> tuple[tuple[BlockDevice, ...], tuple[str, ...]]:
    """The disks under `roots` by namespace id, and the names of those that cannot be opened."""
    prefixes = tuple(f"{root}/" for root in roots)
    disks, hidden, unresolved = [], {}, []
    for name in _names(_BLOCK):
        folder = _target(f"{_BLOCK}/{name}")
        if not folder.startswith(prefixes):
            continue
        if attribute(f"{folder}/hidden") == "1":
            hidden[name] = _number(f"{folder}/nsid")
        elif disk := _disk(folder):
            disks.append(disk)
        else:
            unresolved.append(name)
    # With native multipath the function's own disk is a hidden path; users hold its head.
    heads = {disk.nsid for disk in disks} - {None}
    unresolved += [name for name, nsid in hidden.items() if nsid not in heads]
    disks.sort(key=lambda disk: (disk.nsid or 0, not str(disk.sysfs).startswith(prefixes[0])))
    return tuple(disks), tuple(unresolved)


def _disk(folder: str) -> BlockDevice | None:
    number = device_number(folder)
    block_size = _number(f"{folder}/queue/logical_block_size")
    if not number or not block_size:
        return None
    partitions = tuple(
        BlockDevice(Path(child), device_number(child) or 0, _size(child), block_size)
        for child in _subfolders(folder)
        if os.path.exists(f"{child}/partition")
    )
    nsid = _number(f"{folder}/nsid")
    return BlockDevice(Path(folder), number, _size(folder), block_size, nsid, partitions)


def _size(folder: str) -> int:
    return (_number(f"{folder}/size") or 0) * 512  # sysfs counts 512-byte units on every disk


def _number(path: str) -> int | None:
    text = attribute(path)
    return int(text) if text and text.isdigit() else None
