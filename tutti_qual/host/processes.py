"""Which processes hold a device open, and which mount namespaces have it mounted."""

import ctypes
import os
import re
import stat
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tutti_qual.host.drives import attribute

# The file type (stat.S_IFBLK or stat.S_IFCHR) and the device number.
DeviceId = tuple[int, int]

_INITIAL_PID_NAMESPACE = "pid:[4026531836]"  # PROC_PID_INIT_INO, the same on every kernel
_AT_FDCWD = -100
_AT_STATX_DONT_SYNC = 0x4000
_STATX_TYPE = 1
_STATX = struct.Struct("=28xH98xII120x")  # stx_mode, stx_rdev_major, stx_rdev_minor
_MAPPED_NODE = re.compile(rb" (/dev/\S+)$", re.MULTILINE)


@dataclass(frozen=True)
class Holder:
    """A process that has a device open or mounted."""

    device: str
    pid: int
    mountpoint: str = ""

    @property
    def command(self) -> str:
        return attribute(Path(f"/proc/{self.pid}/comm")) or "ended"

    def descends_from(self, ancestor: int) -> bool:
        pid = self.pid
        while pid not in (0, ancestor):
            fields = (attribute(f"/proc/{pid}/stat") or "").rpartition(")")[2].split()
            pid = int(fields[1]) if fields else 0
        return pid == ancestor

    def __str__(self) -> str:
        return f"process {self.pid} ({self.command})"


@dataclass
class Survey:
    found: list[Holder] = field(default_factory=list)
    unreadable: int = 0  # processes that could not be looked into


def sees_every_process() -> bool:
    """False inside a container that has process ids of its own."""
    return os.readlink("/proc/self/ns/pid") == _INITIAL_PID_NAMESPACE


def _pids() -> list[int]:
    return sorted(int(name) for name in os.listdir("/proc") if name.isdigit())


class _Identifier:
    """Says which device a path is, without ever waiting for a file server as stat(2) may."""

    def __init__(self) -> None:
        self._statx = ctypes.CDLL(None).statx
        self._buffer = ctypes.create_string_buffer(_STATX.size)

    def __call__(self, path: str | bytes) -> DeviceId | None:
        name = os.fsencode(path)
        if self._statx(_AT_FDCWD, name, _AT_STATX_DONT_SYNC, _STATX_TYPE, self._buffer):
            return None
        mode, major, minor = _STATX.unpack(self._buffer.raw)
        return stat.S_IFMT(mode), os.makedev(major, minor)


def openers(devices: Mapping[DeviceId, str]) -> Survey:
    """The processes that have one of `devices` open, under any name, or mapped."""
    survey, identify = Survey(), _Identifier()
    for pid in _pids():
        try:
            held = {identify(path) for path in _held_paths(pid)}
        except (FileNotFoundError, ProcessLookupError):
            continue
        except OSError:
            survey.unreadable += 1
            continue
        survey.found += [Holder(name, pid) for key, name in devices.items() if key in held]
    return survey


def _held_paths(pid: int) -> Iterator[str | bytes]:
    for fd in os.listdir(f"/proc/{pid}/fd"):
        yield f"/proc/{pid}/fd/{fd}"
    # A mapping keeps its device open after the descriptor is closed.
    with open(f"/proc/{pid}/maps", "rb", buffering=0) as maps:
        yield from set(_MAPPED_NODE.findall(maps.read()))


def mounts(devices: Mapping[int, str]) -> Survey:
    """The mounts of these block devices in every mount namespace that has a process."""
    survey, seen = Survey(), set()
    for pid in (os.getpid(), *_pids()):
        try:
            namespace = os.readlink(f"/proc/{pid}/ns/mnt")
            if namespace in seen:
                continue
            table = os.fsdecode(Path(f"/proc/{pid}/mountinfo").read_bytes())
        except PermissionError:
            survey.unreadable += 1
            continue
        except OSError:
            continue
        seen.add(namespace)
        survey.found += [Holder(name, pid, at) for name, at in _mounted(table, devices)]
    return survey


def _mounted(mountinfo: str, devices: Mapping[int, str]) -> Iterator[tuple[str, str]]:
    for line in filter(None, mountinfo.split("\n")):
        mount, _, filesystem = line.partition(" - ")
        words = mount.split(" ")
        major, minor = words[2].split(":")
        number: int | None = os.makedev(int(major), int(minor))
        source = filesystem.split(" ")[1]
        if major == "0" and source.startswith("/dev/"):
            # btrfs shows a made-up device number; only the source names the disk.
            number = block_number(unescape(source))
        if number is not None and number in devices:
            yield devices[number], unescape(words[4])


def block_number(path: str | Path) -> int | None:
    """The number of the block device at `path`, if that is one."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_rdev if stat.S_ISBLK(status.st_mode) else None


def unescape(text: str) -> str:
    """Undo the octal escapes with which /proc writes spaces in paths."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), text)
