"""The PCI tree as sysfs shows it: drives, GPUs, the bridges above them and their links."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tutti_native.accel.vendors import VENDORS
from tutti_native.errors import SetupError
from tutti_native.pci import Bdf
from tutti_qual.host.machine import (
    Machine,
    link_target,
    list_names,
    read_bytes,
    read_int,
    read_text,
)

_NVME_CLASS = 0x010802
_GPU_BASE_CLASSES = (0x03, 0x12)  # display controller; processing accelerator
_QEMU_DRIVES = ((0x1B36, 0x0010), (0x8086, 0x5845))
_IVSHMEM = (0x1AF4, 0x1110)
_NVSWITCH = (0x10DE, 0x0680)  # its vendor, and the class of an `other bridge`
_HOST_BRIDGE = re.compile(r"pci[0-9a-f]{4,}:[0-9a-f]{2}")
_FUNCTION = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")

# From linux/pci_regs.h.
_EXTENDED_SPACE = 0x100
_ACS_ID, _ACS_CONTROL = 0x0D, 6
ACS_REDIRECTS = 0x04 | 0x08 | 0x20  # request redirect, completion redirect, egress control


@dataclass(frozen=True)
class GpuKind:
    name: str
    profile: str | None  # an inventory's `vendor`; None for the VM's stand-in
    driver: str


STAND_IN = GpuKind("stand-in", None, "tutti_standin_gpu")


def _gpu_kind(pci_vendor: int | None) -> GpuKind | None:
    makers = (each for each in VENDORS.values() if pci_vendor and each.pci_vendor == pci_vendor)
    return next((GpuKind(each.maker, each.name, each.kernel_driver) for each in makers), None)


@dataclass(frozen=True)
class Link:
    speed: float  # GT/s
    width: int

    def __str__(self) -> str:
        return f"{self.speed:g} GT/s x{self.width}"


@dataclass(frozen=True)
class Function:
    """A PCI function, by its real place under /sys/devices."""

    path: Path

    def __str__(self) -> str:
        return self.path.name

    @property
    def bdf(self) -> Bdf:
        return Bdf.parse(self.path.name)

    @cached_property
    def _ids(self) -> tuple[int | None, int | None]:
        return read_int(self.path / "vendor", 16), read_int(self.path / "device", 16)

    @cached_property
    def _class(self) -> int:
        return read_int(self.path / "class", 16) or 0

    @property
    def is_drive(self) -> bool:
        return self._class == _NVME_CLASS

    @property
    def gpu_kind(self) -> GpuKind | None:
        if self._ids == _IVSHMEM:
            return STAND_IN
        return _gpu_kind(self._ids[0]) if self._class >> 16 in _GPU_BASE_CLASSES else None

    @property
    def is_nvswitch(self) -> bool:
        return (self._ids[0], self._class >> 8) == _NVSWITCH

    @property
    def is_silent(self) -> bool:
        """Whether it has fallen off the bus. A sound virtual function has all ones as its ids."""
        try:
            with open(f"{self.path}/config", "rb", buffering=0) as config:
                return config.read(12) == b"\xff" * 12
        except OSError:
            return False

    @property
    def largest_bar(self) -> int | None:
        """In bytes. On a GPU, this is the window through which other devices reach its memory."""
        rows = [row.split() for row in (read_text(self.path / "resource") or "").splitlines()[:6]]
        return max((int(end, 16) - int(start, 16) + 1 for start, end, _ in rows), default=None)

    @property
    def is_emulated(self) -> bool:
        return self._ids == _IVSHMEM or self._ids in _QEMU_DRIVES

    @property
    def driver(self) -> str | None:
        target = link_target(self.path / "driver")
        return os.path.basename(target) if target else None

    @property
    def has_gpu_driver(self) -> bool:
        # MetaX's driver has been seen under its name in both letter cases.
        return self.gpu_kind is not None and (self.driver or "").lower() == self.gpu_kind.driver

    @property
    def controller(self) -> Path | None:
        """A drive's folder in the stock driver's class, or in the class of Tutti's copy of it."""
        return min(self.path.glob("*nvme/*nvme[0-9]*"), default=None)

    @cached_property
    def numa_node(self) -> int | None:
        """Its own node, else the nearest ancestor's."""
        for path in (self.path, *self.path.parents):
            node = read_int(path / "numa_node") if _FUNCTION.fullmatch(path.name) else None
            if node is not None and node >= 0:
                return node
        return None

    @cached_property
    def root_complex(self) -> str | None:
        """The outermost host bridge. A VMD domain counts as part of the one it hangs from."""
        return next((part for part in self.path.parts if _HOST_BRIDGE.fullmatch(part)), None)

    @cached_property
    def bridges(self) -> tuple["Function", ...]:
        """The ports above it, from its root port down."""
        above: list[Function] = []
        for path in self.path.parents:
            if not _FUNCTION.fullmatch(path.name):
                break
            above.insert(0, Function(path))
        return tuple(above)

    @property
    def link_ends(self) -> tuple["Function", ...]:
        """The lower end of each link on its way up, which is every second function."""
        return tuple(end for end in (*self.bridges, self)[::-2] if end == self or end.bridges)

    def link(self, which: str) -> Link | None:
        """`which` is `current` or `max`."""
        speed = re.match(r"[0-9]+(\.[0-9]+)?", read_text(self.path / f"{which}_link_speed") or "")
        width = read_int(self.path / f"{which}_link_width")
        # Width 0 is no link, and 63 or 255 is a register that read as all ones.
        return Link(float(speed[0]), width) if speed and width and width <= 32 else None

    @cached_property
    def acs_control(self) -> int | None:
        """The ACS control word; 0 without the capability; None if it cannot be read."""
        config = read_bytes(self.path / "config") or b""
        if len(config) == _EXTENDED_SPACE and not os.path.exists(self.path / "max_link_speed"):
            return 0  # conventional PCI, which has no extended capabilities
        offset, seen = _EXTENDED_SPACE, set()
        while offset >= _EXTENDED_SPACE:
            header = int.from_bytes(config[offset : offset + 4], "little")
            if offset + 8 > len(config) or offset in seen or header == 0xFFFFFFFF:
                return None
            if header & 0xFFFF == _ACS_ID:
                return int.from_bytes(config[offset + _ACS_CONTROL : offset + 8], "little")
            seen.add(offset)
            offset = header >> 20 & 0xFFC
        return 0


@dataclass(frozen=True)
class Fabric:
    """Drives and GPUs, each in address order."""

    drives: tuple[Function, ...]
    gpus: tuple[Function, ...]
    is_one_node: bool
    nvswitches: tuple[Function, ...] = ()

    @classmethod
    def scan(cls, machine: Machine) -> "Fabric":
        folder = machine / "sys/bus/pci/devices"
        names = list_names(folder)
        if names is None:
            raise SetupError(f"cannot read {folder}. Run this on the host, with sysfs mounted.")
        functions = [
            Function(Path(os.path.normpath(folder / (link_target(folder / name) or name))))
            for name in sorted(names, key=Bdf.parse)
        ]
        return cls(
            tuple(function for function in functions if function.is_drive),
            tuple(function for function in functions if function.gpu_kind),
            read_text(machine / "sys/devices/system/node/online") == "0"
            or machine.kernel_option("NUMA") is False,
            tuple(function for function in functions if function.is_nvswitch),
        )

    def gpu_index(self, gpu: Function) -> int:
        """Its place among its vendor's GPUs. Those that the vendor's runtime cannot see go last."""
        same_kind = (other for other in self.gpus if other.gpu_kind == gpu.gpu_kind)
        return sorted(same_kind, key=lambda other: not other.has_gpu_driver).index(gpu)
