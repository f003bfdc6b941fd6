"""Kernel and user queues together, on the blocks of one ext4 file."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tutti_native.direct import DirectFile
from tutti_native.errors import DATA_CORRUPTION
from tutti_native.nvme import pattern
from tutti_native.nvme.region import view
from tutti_native.snvme import UserQueues

from ..common.expect import expect, said

pytestmark = [
    pytest.mark.destructive,
    pytest.mark.claim("drive-data"),
    pytest.mark.category(DATA_CORRUPTION),
    pytest.mark.usefixtures("completions"),
]

FS_BLOCK = 4096
# (offset, length) of the file's data. The holes between make sure of several extents.
PIECES = [(0, 4096), (65536, 12288), (1 << 20, 1 << 20), (3 << 20, 131072)]
FILE_BYTES = sum(length for _, length in PIECES)
EXT4_MAGIC = slice(1080, 1082), b"\x53\xef"
OVERLAP_SECONDS = 120


class KernelLoad:
    """A thread on every CPU, each writing and checking a file of its own with O_DIRECT."""

    def __init__(self, folder):
        self._rounds = dict.fromkeys(os.sched_getaffinity(0), 0)
        self._stop = threading.Event()
        self._pool = ThreadPoolExecutor(len(self._rounds))
        self._jobs = [self._pool.submit(self._work, folder, cpu) for cpu in list(self._rounds)]

    def _work(self, folder, cpu):
        os.sched_setaffinity(0, {cpu})
        with DirectFile(folder / f"cpu{cpu}", FS_BLOCK, os.O_RDWR | os.O_CREAT) as file:
            while not self._stop.is_set():
                file.check_pattern(file.write_pattern(0, 8), 0, 8)
                self._rounds[cpu] += 1

    def meanwhile(self):
        """Yield until every CPU has done a whole round since the first time."""
        before, deadline = dict(self._rounds), time.monotonic() + OVERLAP_SECONDS
        while idle := [cpu for cpu, rounds in before.items() if self._rounds[cpu] < rounds + 2]:
            for job in self._jobs:
                if job.done():
                    job.result()
            assert time.monotonic() < deadline, said(
                f"ran file I/O beside a user queue for {OVERLAP_SECONDS} s",
                "progress on every CPU",
                f"none on {idle}",
            )
            yield

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._stop.set()
        self._pool.shutdown()
        for job in self._jobs:
            job.result()


def write_through_posix(path):
    write = pattern.new_write()
    with path.open("r+b" if path.exists() else "wb") as file:
        for offset, length in PIECES:
            file.seek(offset)
            file.write(pattern.make(length, offset // FS_BLOCK, FS_BLOCK, write))
        file.flush()
        os.fsync(file.fileno())
    return write


def check_through_posix(path, write):
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        for offset, length in PIECES:
            data = os.pread(file.fileno(), length, offset)
            expect(f"the bytes read at offset {offset} of {path}", len(data), length)
            pattern.check(data, offset // FS_BLOCK, FS_BLOCK, write, f"read of {path}")


def placements(path, io):
    """For each extent: its first block in the file, its first LBA, and its length in LBAs."""
    with DirectFile(path, FS_BLOCK) as file:
        extents = file.extents()
    expect(f"the bytes in the extents of {path}", sum(each.length for each in extents), FILE_BYTES)
    size = io.block_size
    return [(at // FS_BLOCK, physical // size, length // size) for at, physical, length in extents]


def posix_to_user_queue(path, io, data):
    write = write_through_posix(path)
    for block, lba, blocks in placements(path, io):
        pattern.poison(view(data))
        io.read(lba, blocks, data)
        what = f"{path} at LBA {lba} on {io.queue.name}"
        pattern.check(view(data, 0, blocks * io.block_size), block, FS_BLOCK, write, what)


def user_queue_to_posix(path, io, data):
    if not path.exists():
        write_through_posix(path)
    write = pattern.new_write()
    for block, lba, blocks in placements(path, io):
        pattern.fill(view(data, 0, blocks * io.block_size), block, FS_BLOCK, write)
        io.write(lba, blocks, data)
    check_through_posix(path, write)


@pytest.mark.parametrize("direction", [posix_to_user_queue, user_queue_to_posix])
def test_a_file_is_the_same_through_ext4_and_a_user_queue(direction, drive, bound):
    # A reset destroys user queues, so one that works from before the mount to after it saw none.
    with UserQueues(bound, 1) as queues:
        io, data = queues[0], queues.allocate(FILE_BYTES)
        with drive.filesystem() as folder, KernelLoad(folder) as load:
            direction(folder / "shared", io, data)
            for _ in load.meanwhile():
                direction(folder / "shared", io, data)
        io.read(0, FS_BLOCK // io.block_size, data)
        where, magic = EXT4_MAGIC
        assert bytes(view(data)[where]) != magic, said(
            "wiped the scratch filesystem, and read it on a user queue", "no signature", "ext4's"
        )
