"""Finding a QEMU, preferably one whose NVMe controller can hide shadow doorbells."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path

from tutti_native.cache import cache_dir, cached
from tutti_native.errors import SetupError
from tutti_native.process import run, which
from tutti_qual.toolchain.archive import archive, distribution

_PROGRAM = "qemu-system-x86_64"
_BACKPORT = "qemu-backport"


@dataclass(frozen=True)
class Qemu:
    command: tuple[str, ...]
    version: str
    can_hide_shadow_doorbells: bool  # the controller has the `dbcs` property

    @property
    def offers_shadow_doorbells(self) -> bool:
        """They arrived in 7.1."""
        return [int(part) for part in self.version.split(".")[:2]] >= [7, 1]


@functools.cache
def find_qemu() -> Qemu:
    """$TUTTI_QUAL_QEMU, else the one that set-up unpacked, else the system's."""
    root = cache_dir() / _BACKPORT
    if chosen := os.environ.get("TUTTI_QUAL_QEMU"):
        return _probe(chosen)
    if (root / ".complete").exists():
        return _probe_unpacked(root)
    if program := which(_PROGRAM):
        return _probe(program)
    raise SetupError("QEMU is not installed. Run `make setup`, or `tutti-qual setup`.")


def fetch_newer_qemu() -> None:
    """Where backports has a QEMU that can hide shadow doorbells and ours cannot, unpack it."""
    if find_qemu().can_hide_shadow_doorbells or distribution() != ("debian", "bookworm"):
        return

    def unpack(root: Path) -> None:
        with archive(["bookworm", "bookworm-security", "bookworm-backports"]) as packages:
            packages.unpack(packages.lacking_for("qemu-system-x86", "bookworm-backports"), root)
        _probe_unpacked(root)

    cached(_BACKPORT, unpack)
    find_qemu.cache_clear()


def _probe_unpacked(root: Path) -> Qemu:
    libraries = root / "usr/lib/x86_64-linux-gnu"
    firmware = [
        base / "usr/share" / name for base in (root, Path("/")) for name in ("qemu", "seabios")
    ]
    return _probe(
        "env",
        f"LD_LIBRARY_PATH={libraries}",
        f"QEMU_MODULE_DIR={libraries}/qemu",
        str(root / "usr/bin" / _PROGRAM),
        *(word for folder in firmware for word in ("-L", str(folder))),
    )


def _probe(*command: str) -> Qemu:
    version = run([*command, "-version"], timeout=60).stdout.split()[3]
    properties = run([*command, "-device", "nvme,help"], timeout=60).stdout
    return Qemu(command, version, " dbcs=" in properties)
