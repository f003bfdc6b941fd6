"""What an inventory says, as immutable values."""

import datetime
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tutti_native.errors import SetupError
from tutti_native.pci import Bdf

CORE_MODULE = "snvme_core"
ACCESSES = ("snvme", "stock")  # what `via` may name
SOURCES = {"snvme": "cpu", "stock": "stock"}  # the first word of their measurements' names


@dataclass(frozen=True)
class Limit:
    min: float | None = None
    max: float | None = None


@dataclass(frozen=True)
class Target:
    bdf: Bdf
    serial: str | None = None
    scratch: bool = False
    limits: Mapping[str, Limit] = field(default_factory=dict)
    new: bool | None = None  # it was sold as new; None leaves that to the host's `new_drives`


@dataclass(frozen=True)
class Module:
    dir: Path | None = None  # prebuilt .ko files; None builds ours
    params: Mapping[str, str] = field(default_factory=dict)


def built_modules(folder: Path) -> Path:
    """Where snvme.ko is, given that folder, a build of Tutti, or the checkout that holds one."""
    for below in ("", "module/", "build/module/", "*/module/", "build/*/module/"):
        if len(found := sorted(folder.glob(f"{below}snvme.ko"))) > 1:
            choices = " or ".join(str(each.parent) for each in found)
            raise SetupError(f"{folder} holds more than one snvme.ko. Name {choices}.")
        if found:
            return found[0].parent
    return folder


@dataclass(frozen=True)
class Gpu:
    index: int = 0
    vendor: str | None = None  # cuda, hip, musa, maca or host; None detects it


@dataclass(frozen=True)
class VmDrive:
    """One of QEMU's NVMe controllers, on a throwaway sparse file."""

    block_size: int = 512
    size_mib: int = 256
    namespaces: int = 1
    multipath: bool = False
    queues: int = 64
    vectors: int = 65
    mdts: int = 7
    shadow_doorbells: bool = False  # such a drive gets only the tests marked for it
    fault: str | None = None  # read-error, write-error, stall or lost-writes
    throttle_iops: int | None = None
    throttle_mib_s: int | None = None
    limits: Mapping[str, Limit] = field(default_factory=dict)
    nsid: int = 1  # of the first namespace; the others follow it
    metadata: int = 0  # bytes with each block
    extended: bool = False  # the metadata travels in the data buffer
    protection: int = 0  # the type of protection information, or none
    zoned: bool = False
    dual_port: bool = False  # a second controller, which is no target, shares its namespaces
    ocp: bool = False  # it has OCP's log C0h
    critical_warning: int = 0  # the bits that its SMART log raises
    throttle_burst_seconds: int | None = None  # at four times `throttle_iops`, before it slows
    throttle_swing_seconds: int | None = None  # at `throttle_iops`, then as long at a quarter
    memory_buffer_mib: int = 0  # the controller's own memory, which Linux lends to its peers
    switch_port: str | None = None  # direct or redirecting: it shares a switch with such drives
    throttle_group: int | None = None  # drives with the same number share one throttle


@dataclass(frozen=True)
class Vm:
    kernel: str | None = None  # a series, a path or "host"; None is the distribution's own
    cpus: int = 2
    memory_mib: int = 1024
    iommu: bool = False
    switches: bool = False  # two NUMA nodes, with drives and GPUs behind PCIe switches
    slub_debug: bool = True  # the kernel checks its heap, which a benchmark cannot afford
    drives: tuple[VmDrive, ...] = ()  # empty: the built-in set
    udev: bool = False  # udev runs, and opens each disk that appears or changes
    lockdown: bool = False  # as under Secure Boot, the kernel loads no unsigned module
    gpus: int = 1  # stand-ins; a second needs `switches`


@dataclass(frozen=True)
class Waiver:
    reason: str
    match: str | None = None  # text that the failure must contain
    serial: str | None = None  # of the one drive that it is for
    until: datetime.date | None = None  # the last day on which it holds


# What stands under a test's id: a bare reason, a narrow waiver, or several.
WaiverEntry = str | Waiver | tuple[Waiver, ...]


def waivers_in(entry: WaiverEntry) -> tuple[Waiver, ...]:
    if isinstance(entry, tuple):
        return entry
    return (Waiver(entry) if isinstance(entry, str) else entry,)


Accepted = str | tuple[str, ...]  # one value, or any of several
Models = Accepted | Mapping[str, int]  # or how many there are of each


@dataclass(frozen=True)
class Expect:
    """A host's bill of materials. What is None is not checked."""

    drives: int | None = None
    drive_model: Models | None = None
    drive_firmware: Accepted | None = None
    gpus: int | None = None
    gpu_model: Models | None = None
    gpu_firmware: Accepted | None = None
    gpu_driver: Accepted | None = None
    kernel: Accepted | None = None
    bios: Accepted | None = None


@dataclass(frozen=True)
class Host:
    name: str
    ssh: str | None = None
    vm: Vm | None = None
    disposable: bool = False
    module: Module = Module()
    gpus: tuple[Gpu, ...] = ()
    gds_dir: Path | None = None
    gds_accept_compat: bool = False
    targets: tuple[Target, ...] = ()
    limits: Mapping[str, Limit] = field(default_factory=dict)
    waivers: Mapping[str, WaiverEntry] = field(default_factory=dict)
    tags: tuple[str, ...] = ()
    via: tuple[str, ...] = ()  # among ACCESSES; empty leaves the choice to the run
    expect: Expect | None = None
    vars: Mapping[str, Any] = field(default_factory=dict)  # texts, and tuples and mappings of them
    new_drives: bool | None = None  # its drives were sold as new
    more_gds_dirs: tuple[Path, ...] = ()  # where `gds_dir` is a list, all but its first

    @property
    def accesses(self) -> tuple[str, ...]:
        return self.via or ACCESSES[:1]

    @property
    def gds_dirs(self) -> tuple[Path, ...]:
        return (self.gds_dir, *self.more_gds_dirs) if self.gds_dir else ()

    def with_gds_dirs(self, folders: Iterable[Path]) -> "Host":
        """Unchanged if there are none."""
        each = tuple(dict.fromkeys(folders))
        return replace(self, gds_dir=each[0], more_gds_dirs=each[1:]) if each else self


@dataclass(frozen=True)
class Inventory:
    hosts: Mapping[str, Host]


def split_parameter(key: str) -> tuple[str, str]:
    """The module and the name in `NAME` or `MODULE.NAME`. The kernel reads - as _ in both."""
    found = re.fullmatch(rf"(?:(snvme|{CORE_MODULE})\.)?(\w+)", key.replace("-", "_"), re.ASCII)
    if not found:
        raise SetupError(
            f"{key!r} cannot be a module parameter. Write NAME for one of snvme's, or "
            f"{CORE_MODULE}.NAME for one of its core's."
        )
    return found[1] or "snvme", found[2]
