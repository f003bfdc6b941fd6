"""The guest's initramfs: busybox, the drivers that reach the host's files, and the job."""

import stat
from collections.abc import Mapping
from pathlib import Path

from tutti_native.cache import cached, digest
from tutti_native.errors import SetupError
from tutti_native.process import run, which
from tutti_qual.vm.kernels import Kernel
from tutti_qual.vm.unpack import uncompressed

_DRIVERS = ("virtio_pci", "nvme", "virtio_console", "9pnet_virtio", "9p", "overlay")
_FOLDERS = ("bin", "changes", "dev", "host", "modules", "proc", "root", "sys")


def build_initramfs(kernel: Kernel, files: Mapping[str, bytes]) -> bytes:
    """A cpio archive, in which `files` appear under /run/guest."""
    contents = {
        "init": Path(__file__).with_name("init.sh").read_bytes(),
        "bin/busybox": _static_busybox().read_bytes(),
        **{f"modules/{module.name}": module.read_bytes() for module in _drivers(kernel)},
        **{f"run/guest/{name}": data for name, data in files.items()},
    }
    folders = (*_FOLDERS, "run", "run/guest", "run/guest/bin")
    entries = [(name, stat.S_IFDIR | 0o755, b"") for name in folders]
    entries += [(name, stat.S_IFREG | 0o755, data) for name, data in contents.items()]
    entries.append(("TRAILER!!!", 0, b""))
    return b"".join(_cpio_entry(inode, *entry) for inode, entry in enumerate(entries, 1))


def _cpio_entry(inode: int, name: str, mode: int, data: bytes) -> bytes:
    """One member in the "newc" format of the kernel's initramfs buffer."""
    fields = (inode, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
    head = ("070701" + "".join(f"{field:08x}" for field in fields) + name + "\0").encode()
    return head + bytes(-len(head) % 4) + data + bytes(-len(data) % 4)


def _static_busybox() -> Path:
    # Ubuntu keeps its static build in /bin, with the same name as the dynamic one.
    program = which("busybox")
    if not program or run(["ldd", program], timeout=30, check=False).returncode == 0:
        raise SetupError(
            "the VM needs a static busybox. Run `make setup`, or install busybox-static."
        )
    return Path(program)


def _drivers(kernel: Kernel) -> list[Path]:
    """The boot drivers that are modules, uncompressed and numbered in loading order."""
    index = kernel.modules / "modules.dep"

    def unpack(folder: Path) -> None:
        needs = dict(line.split(":") for line in index.read_text().splitlines())
        paths = {Path(path).name.split(".")[0].replace("-", "_"): path for path in needs}
        order: dict[str, None] = {}
        # The checksum drivers are soft dependencies of nvme, which modules.dep leaves out.
        for name in ("crct10dif_generic", "crc64_rocksoft_generic", *_DRIVERS):
            if path := paths.get(name):
                order.update(dict.fromkeys([*reversed(needs[path].split()), path]))
        for number, path in enumerate(order):
            name = f"{number:02}-{Path(path).name.split('.')[0]}.ko"
            (folder / name).write_bytes(uncompressed((kernel.modules / path).read_bytes()))

    key = digest(str(index), str(index.stat().st_mtime_ns), *_DRIVERS)
    return sorted(cached(f"boot-drivers/{key}", unpack).glob("*.ko"))
