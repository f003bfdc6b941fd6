"""Which processes hold a device open, and which mount namespaces have it mounted."""

import ctypes
import os
import re
import stat
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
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
_KTHREADD = 2
_KCMP = {"x86_64": 312, "aarch64": 272}.get(os.uname().machine)
_KCMP_FILES = 2
# A mapping that is shared, or of something in /dev. The rest are programs and their libraries.
_MAPPING = re.compile(rb"\n0*(\w+)-0*(\w+) ...(?:s|p(?=[^/\n]*/dev/)) \w+ (\S+ \d+)")
_REGISTERED = re.compile(r"^UserFiles:\t(\d+)\n((?: *\d+: .*\n)*)", re.MULTILINE)
_RING_TRIES = 5
_libc = ctypes.CDLL(None)


@dataclass(frozen=True)
class Holder:
    """A process that has a device open or mounted."""

    device: str
    pid: int
    mountpoint: str = ""
    in_ring: bool = False  # among an io_uring's registered files, which are known only by name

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


def identify(path: str | bytes) -> DeviceId | None:
    """Which device a path is, without ever waiting for a file server as stat(2) may."""
    buffer = ctypes.create_string_buffer(_STATX.size)
    if _libc.statx(_AT_FDCWD, os.fsencode(path), _AT_STATX_DONT_SYNC, _STATX_TYPE, buffer):
        return None
    mode, major, minor = _STATX.unpack(buffer)
    return stat.S_IFMT(mode), os.makedev(major, minor)


def _share_files(one: int, other: int) -> bool:
    """Whether two threads have one table of descriptors. False if the kernel does not say."""
    return bool(_KCMP and _libc.syscall(_KCMP, one, other, _KCMP_FILES, 0, 0) == 0)


def _tables() -> Iterator[tuple[int, str]]:
    """A process id and a folder in /proc for each table of descriptors.

    A thread may have a table of its own, and a main thread that has exited has none.
    """
    has_kernel_threads = sees_every_process()
    for pid in _pids():
        if has_kernel_threads and pid != _KTHREADD and _share_files(_KTHREADD, pid):
            continue
        try:
            threads = list(map(int, os.listdir(f"/proc/{pid}/task")))
        except OSError:
            threads = [pid]
        seen: list[int] = []
        for thread in threads:
            # A thread that ended while it was being read shares nothing, so the next one is read.
            if not any(_share_files(earlier, thread) for earlier in seen):
                seen.append(thread)
                yield pid, f"/proc/{thread}"


def openers(devices: Mapping[DeviceId, str]) -> Survey:
    """The processes that have one of `devices` open under any name, mapped, or in an io_uring."""
    survey = Survey()
    for pid, folder in _tables():
        try:
            held, registered = _held(folder)
        except (FileNotFoundError, ProcessLookupError):
            continue
        except OSError:
            survey.unreadable += 1
            continue
        # Recent kernels give a whole path. Looking up one outside /dev could wait for a server.
        in_rings = {identify(path) for path in registered if path.startswith("/dev/")}
        names = {os.path.basename(path).removesuffix(" (deleted)") for path in registered}
        for key, name in devices.items():
            if key in held:
                survey.found.append(Holder(name, pid))
            elif registered and (key in in_rings or os.path.basename(name) in names):
                survey.found.append(Holder(name, pid, in_ring=True))
    survey.found = list(dict.fromkeys(survey.found))
    return survey


def _held(folder: str) -> tuple[set[DeviceId | None], list[str]]:
    """What a thread has open or mapped, and the names of the files registered with its rings."""
    held, registered = set(), []
    for fd in os.listdir(f"{folder}/fd"):
        held.add(device := identify(f"{folder}/fd/{fd}"))
        if device and not device[0]:  # an anonymous file has no type
            with suppress(FileNotFoundError):
                if os.readlink(f"{folder}/fd/{fd}") == "anon_inode:[io_uring]":
                    registered += _registered(f"{folder}/fdinfo/{fd}")
    # A mapping keeps its device open after the descriptor is closed.
    with open(f"{folder}/maps", "rb", buffering=0) as maps:
        spans = {inode: (start, end) for start, end, inode in _MAPPING.findall(b"\n" + maps.read())}
    held |= {identify(folder.encode() + b"/map_files/%s-%s" % span) for span in spans.values()}
    return held, registered


def _registered(fdinfo: str) -> list[str]:
    """A ring lists its files only between two batches of work, and a busy one perhaps never."""
    for _ in range(_RING_TRIES):
        with open(fdinfo, "rb", buffering=0) as file:
            match = _REGISTERED.search(os.fsdecode(file.read()))
        if match and (match[2] or match[1] == "0"):
            return [unescape(name) for name in re.findall(r"\d+: (.*)", match[2])]
    return []


def with_descriptors_in_flight() -> list[int]:
    """The processes that have been sent descriptors over a socket, and have not taken them yet."""
    found = set()
    for pid, folder in _tables():
        with suppress(OSError):
            for fd in os.listdir(f"{folder}/fd"):
                is_socket = identify(f"{folder}/fd/{fd}") == (stat.S_IFSOCK, 0)
                if is_socket and re.search(
                    "scm_fds: [1-9]", attribute(f"{folder}/fdinfo/{fd}") or ""
                ):
                    found.add(pid)
    return sorted(found)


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
