"""A read-only view of this machine's /sys, /proc and /dev. None stands for "cannot be read"."""

import gzip
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path


def read_bytes(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None


def read_text(path: Path) -> str | None:
    data = read_bytes(path)
    return None if data is None else data.decode(errors="replace").strip()


def read_int(path: Path, base: int = 10) -> int | None:
    try:
        return int(read_text(path) or "", base)
    except ValueError:
        return None


def list_names(path: Path) -> list[str] | None:
    try:
        return sorted(os.listdir(path))
    except OSError:
        return None


def link_target(path: Path) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


@dataclass(frozen=True)
class Machine:
    """`root` is another folder only for a tree that imitates a machine."""

    root: Path = Path("/")

    def __truediv__(self, relative: str) -> Path:
        return self.root / relative

    @cached_property
    def release(self) -> str:
        return read_text(self / "proc/sys/kernel/osrelease") or os.uname().release

    @cached_property
    def _kernel_config(self) -> str | None:
        if packed := read_bytes(self / "proc/config.gz"):
            return gzip.decompress(packed).decode(errors="replace")
        return read_text(self / f"boot/config-{self.release}") or read_text(
            self / f"lib/modules/{self.release}/build/.config"
        )

    def kernel_option(self, name: str) -> bool | None:
        """Whether the running kernel was built with CONFIG_`name`=y."""
        config = self._kernel_config
        return None if config is None else f"\nCONFIG_{name}=y" in f"\n{config}"

    def has_module(self, name: str) -> bool:
        return os.path.isdir(self / f"sys/module/{name}")
