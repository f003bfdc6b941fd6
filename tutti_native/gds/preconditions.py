"""What the direct path needs of a host, read from its /proc, /sys and /run."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tutti_native.gds.flavours import ALIGNMENT, FLAVOURS

_LOCAL = ("ext4", "xfs")
_REMOTE = ("nfs", "nfs4", "lustre", "wekafs", "gpfs", "beegfs")  # cuFile only
_P2PDMA_KERNEL = (6, 2)


class Precondition(NamedTuple):
    name: str
    met: bool | None  # None: it could not be read
    text: str
    cure: str = ""

    def __str__(self) -> str:
        return f"{self.name}: {self.text}" + (f" ({self.cure})" if self.met is not True else "")


class Mount(NamedTuple):
    point: str
    number: str  # major:minor
    type: str
    options: tuple[str, ...]


@dataclass(frozen=True)
class Survey:
    """For the library of `profile`. `root` is another folder only for an imitation machine."""

    profile: str
    root: Path = Path("/")

    def _read(self, relative: str | Path) -> str | None:
        try:
            return os.fsdecode((self.root / relative).read_bytes())
        except OSError:
            return None

    def all(self, folder: Path | None) -> list[Precondition]:
        """Empty for a library whose needs are not known."""
        if self.profile not in ("cuda", "hip"):
            return []
        return [*self._kernel(), *self._settings(), *(self._storage(folder) if folder else ())]

    def _kernel(self) -> Iterator[Precondition]:
        p2pdma = self._p2pdma()
        if self.profile == "hip":
            yield from (p2pdma, self._amdgpu())
            return
        loaded = (self.root / "sys/module/nvidia_fs").is_dir()
        text = f"the module is {'loaded' if loaded else 'not loaded'}"
        module = Precondition("nvidia-fs", loaded, text, "load nvidia_fs, or set up P2PDMA")
        # Either will do.
        yield from [each for each in (module, p2pdma) if each.met] or (module, p2pdma)

    def _p2pdma(self) -> Precondition:
        release = (self._read("proc/sys/kernel/osrelease") or "").strip()
        symbols = self._read("proc/kallsyms")
        series = tuple(map(int, re.findall(r"\d+", release)[:2]))
        if self.profile == "cuda" and series and series < _P2PDMA_KERNEL:
            return Precondition("P2PDMA", False, f"Linux {release} is too old", "boot 6.2 or later")
        if not symbols:
            return Precondition("P2PDMA", None, "/proc/kallsyms cannot be read", "run as root")
        if " pci_p2pdma_add_resource" not in symbols:
            cure = "boot a kernel with CONFIG_PCI_P2PDMA=y"
            return Precondition("P2PDMA", False, "the kernel was built without it", cure)
        if self.profile == "cuda" and not self._setting("USE_PCIP2PDMA", "use_pci_p2pdma"):
            cure = "set properties.use_pci_p2pdma in cufile.json"
            return Precondition("P2PDMA", False, "cuFile is not set to use it", cure)
        return Precondition("P2PDMA", True, "the kernel has it")

    def _amdgpu(self) -> Precondition:
        symbols = self._read("proc/kallsyms")
        met = " kfd_ais_rw_file" in symbols if symbols else None
        text = f"its file I/O call was {'found' if met else 'not found'} in /proc/kallsyms"
        return Precondition("amdgpu", met, text, "install amdgpu-dkms 30.20.1 or later")

    def _setting(self, variable: str, key: str) -> bool:
        """The environment overrides cuFile's file, which may hold comments."""
        if value := os.environ.get(f"{FLAVOURS[self.profile].variables}_{variable}"):
            return value.lower() == "true"
        path = os.environ.get("CUFILE_ENV_PATH_JSON") or "etc/cufile.json"
        text = self._read(path) if self.profile == "cuda" else None
        comment = r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/'
        plain = re.sub(comment, lambda match: match[1] or "", text or "", flags=re.DOTALL)
        try:
            return json.loads(plain)["properties"][key] is True
        except (ValueError, LookupError, TypeError):
            return False

    def _settings(self) -> Iterator[Precondition]:
        if self._setting("FORCE_COMPAT_MODE", "force_compat_mode"):
            variable = f"{FLAVOURS[self.profile].variables}_FORCE_COMPAT_MODE"
            cure = f"unset {variable}" + ", and force_compat_mode" * (self.profile == "cuda")
            yield Precondition("configuration", False, "compatibility mode is forced", cure)

    def mount_of(self, folder: Path) -> Mount | None:
        real, found = Path(os.path.realpath(folder)), None
        for line in filter(None, (self._read("proc/self/mountinfo") or "").split("\n")):
            before, after = (half.split(" ") for half in line.split(" - ", 1))
            point = re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), before[4])
            # Of two mounts on one point, the later is on top.
            if real.is_relative_to(point) and (not found or len(point) >= len(found.point)):
                found = Mount(point, before[2], after[0], tuple(after[2].split(",")))
        return found

    def _storage(self, folder: Path) -> Iterator[Precondition]:
        if not (mount := self.mount_of(folder)):
            yield Precondition("filesystem", None, f"no mount holds {folder}", "mount /proc")
            return
        is_remote = self.profile == "cuda" and mount.type in _REMOTE
        met, text = is_remote or mount.type in _LOCAL, f"{mount.point} is {mount.type}"
        yield Precondition("filesystem", met, text, "use ext4 or XFS on an NVMe drive")
        if mount.type == "ext4":
            yield self._journal(mount)
        if mount.type in _LOCAL:
            yield from self._drives(mount)
            if self.profile == "cuda":
                yield self._udev(mount)

    def _journal(self, mount: Mount) -> Precondition:
        mode = next((each for each in mount.options if each.startswith("data=")), None)
        # Ordered is ext4's default, but cuFile looks for the words in the mount table.
        met = mode == "data=ordered" or (mode is None and self.profile != "cuda")
        text = f"{mount.point} is mounted with {mode or 'no data= option'}"
        return Precondition("mount option", met, text, "mount it with -o data=ordered")

    def _udev(self, mount: Mount) -> Precondition:
        entry = f"run/udev/data/b{mount.number}"
        met = "E:ID_FS_USAGE=" in (self._read(entry) or "")
        text = f"/{entry} {'describes' if met else 'does not describe'} the filesystem"
        cure = "without it cuFile registers no file: run udev, or give a container /run/udev"
        return Precondition("udev", met, text, cure)

    def _disks(self, device: Path) -> list[Path]:
        """The whole disks under a partition, or under a device-mapper or MD volume."""
        device = device.resolve()
        if (device / "partition").exists():
            device = device.parent
        below = sorted(device.glob("slaves/*"))
        return [disk for each in below for disk in self._disks(each)] or [device]

    def _drives(self, mount: Mount) -> Iterator[Precondition]:
        device = self.root / "sys/dev/block" / mount.number
        if not device.exists():
            text = f"sysfs does not show device {mount.number}"
            yield Precondition("drive", None, text, "run outside the sandbox")
            return
        name, disks = device.resolve().name, self._disks(device)
        names = ", ".join(disk.name for disk in disks)
        text = f"{mount.point} is on {name}" + f", over {names}" * (name != names)
        if not all(disk.name.startswith("nvme") for disk in disks):
            yield Precondition("drive", False, f"{text}, not on NVMe", "use an NVMe drive")
        elif self.profile == "cuda" and (self.root / "sys/module/nvidia_fs").is_dir():
            yield Precondition("drive", True, text)
        elif any("nvme-subsystem" in disk.parts for disk in disks):
            cure = "P2PDMA excludes it: boot with nvme_core.multipath=N"
            yield Precondition("drive", False, f"{text}, a multipath disk", cure)
        elif name.startswith(("dm-", "md")):
            cure = "few releases reach through a volume: use the drive itself"
            yield Precondition("drive", None, text, cure)
        else:
            yield Precondition("drive", True, text)
        sizes = [self._read(disk / "queue/logical_block_size") for disk in disks]
        if block := max(int(size or 0) for size in sizes):
            cure = f"aligned reads are multiples of {ALIGNMENT}: format it with smaller blocks"
            yield Precondition("alignment", block <= ALIGNMENT, f"blocks have {block} bytes", cure)
