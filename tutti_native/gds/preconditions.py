"""What the direct path needs of a host, read from its /proc, /sys and /run."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tutti_native.gds import gpu_drivers, settings, volumes
from tutti_native.gds.flavours import ALIGNMENT, FLAVOURS
from tutti_native.gds.precondition import Precondition as Precondition
from tutti_native.gds.precondition import read

_LOCAL = ("ext4", "xfs")
# cuFile only, each with the module that must register with nvidia-fs.
_REMOTE = {
    "nfs": "rpcrdma",
    "nfs4": "rpcrdma",
    "lustre": "lnet",
    "wekafs": "wekafsio",
    "gpfs": "mmfslinux",
    "beegfs": "beegfs",
}
_P2PDMA_KERNEL = (6, 2)
_NVME_P2PDMA = "block.nvme.use_pci_p2pdma"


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
        return read(self.root / relative)

    def all(self, folder: Path | None) -> list[Precondition]:
        """Empty for a library whose needs are not known."""
        if self.profile not in ("cuda", "hip"):
            return []
        mount = self.mount_of(folder) if folder else None
        kernel = list(self._kernel(mount))
        by_nvidia_fs = any(each.name == "nvidia-fs" and each.met for each in kernel)
        storage = self._storage(folder, mount, by_nvidia_fs) if folder else ()
        return [*kernel, *self._settings(), *storage]

    def _kernel(self, mount: Mount | None) -> Iterator[Precondition]:
        p2pdma = self._p2pdma()
        if self.profile == "hip":
            amdgpu = self._amdgpu()
            yield from (p2pdma, amdgpu, *gpu_drivers.amd_functions(self.root, bool(amdgpu.met)))
            return
        module = gpu_drivers.nvidia_fs(self.root, self._storage_modules(mount))
        # Either will do.
        yield from [each for each in (module, p2pdma) if each.met] or (module, p2pdma)
        if p2pdma.met and not module.met:
            yield from gpu_drivers.uncached_bar1(self.root)

    def _storage_modules(self, mount: Mount | None) -> set[str]:
        """The drivers below the mount, by the names under which they register with nvidia-fs."""
        if mount and mount.type in _REMOTE:
            return {_REMOTE[mount.type]}
        disks = volumes.disks(self.root / "sys/dev/block" / mount.number) if mount else []
        return {"nvme_rdma" if volumes.fabric(disk) else "nvme" for disk in disks} or {"nvme"}

    def _p2pdma(self) -> Precondition:
        release = (self._read("proc/sys/kernel/osrelease") or "").strip()
        symbols = self._read("proc/kallsyms")
        series = tuple(map(int, re.findall(r"\d+", release)[:2]))
        # This came with the mapping of peer memory into processes, also where that is backported.
        is_recent = not series or series >= _P2PDMA_KERNEL or " p2pdma_pgmap_ops" in (symbols or "")
        if not symbols:
            return Precondition("P2PDMA", None, "/proc/kallsyms cannot be read", "run as root")
        if self.profile == "cuda" and not is_recent:
            text = f"Linux {release} is too old, and has no backport of it"
            return Precondition("P2PDMA", False, text, "boot 6.2 or later")
        if not re.search(" (pci_p2pdma_add_resource|p2pdma_pgmap_ops)", symbols):
            cure = "boot a kernel with CONFIG_PCI_P2PDMA=y"
            return Precondition("P2PDMA", False, "the kernel was built without it", cure)
        if self.profile == "cuda" and not self._wants_p2pdma():
            cure = f"set properties.use_pci_p2pdma in cufile.json, and from 1.16 {_NVME_P2PDMA}"
            return Precondition("P2PDMA", False, "cuFile is not set to use it", cure)
        if self._in_file(_NVME_P2PDMA) is False and not os.environ.get("CUFILE_USE_PCIP2PDMA"):
            cure = f"set {_NVME_P2PDMA} in cufile.json"
            return Precondition("P2PDMA", False, "cuFile is not set to use it for NVMe", cure)
        lack = gpu_drivers.static_bar1(self.root) if self.profile == "cuda" else None
        return lack or Precondition("P2PDMA", True, "the kernel has it")

    def _wants_p2pdma(self) -> bool:
        return self.profile == "cuda" and self._setting("USE_PCIP2PDMA", "use_pci_p2pdma")

    def _amdgpu(self) -> Precondition:
        symbols = self._read("proc/kallsyms")
        met = " kfd_ais_rw_file" in symbols if symbols else None
        text = f"its file I/O call was {'found' if met else 'not found'} in /proc/kallsyms"
        return Precondition("amdgpu", met, text, "install amdgpu-dkms 30.20.1 or later")

    def _setting(self, variable: str, key: str) -> bool:
        """The environment overrides cuFile's file."""
        if value := os.environ.get(f"{FLAVOURS[self.profile].variables}_{variable}"):
            return value.lower() == "true"
        return self._in_file(f"properties.{key}") is True

    def _in_file(self, key: str) -> object:
        return settings.value(settings.load(self.root), key) if self.profile == "cuda" else None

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

    def _storage(
        self, folder: Path, mount: Mount | None, by_nvidia_fs: bool
    ) -> Iterator[Precondition]:
        if not mount:
            yield Precondition("filesystem", None, f"no mount holds {folder}", "mount /proc")
            return
        is_remote = self.profile == "cuda" and mount.type in _REMOTE
        met, text = is_remote or mount.type in _LOCAL, f"{mount.point} is {mount.type}"
        yield Precondition("filesystem", met, text, "use ext4 or XFS on an NVMe drive")
        if mount.type == "ext4":
            yield self._journal(mount)
        if mount.type in _LOCAL:
            yield from self._drives(mount, by_nvidia_fs)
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

    def _drives(self, mount: Mount, by_nvidia_fs: bool) -> Iterator[Precondition]:
        device = self.root / "sys/dev/block" / mount.number
        if not device.exists():
            text = f"sysfs does not show device {mount.number}"
            yield Precondition("drive", None, text, "run outside the sandbox")
            return
        name, disks = device.resolve().name, volumes.disks(device)
        names = ", ".join(disk.name for disk in disks)
        text = f"{mount.point} is on {name}" + f", over {names}" * (name != names)
        if not all(disk.name.startswith("nvme") for disk in disks):
            yield Precondition("drive", False, f"{text}, not on NVMe", "use an NVMe drive")
        elif obstacle := volumes.obstacle(device, self.profile, self._wants_p2pdma()):
            yield obstacle._replace(text=f"{text}, {obstacle.text}")
        elif by_nvidia_fs:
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
