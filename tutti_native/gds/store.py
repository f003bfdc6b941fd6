"""Records in segment files: as much of a store as a read path needs."""

import itertools
import mmap
import os
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tutti_native.accel.streams import WAIT_SECONDS
from tutti_native.errors import DeadlineError
from tutti_native.gds.files import open_direct, require_space
from tutti_native.gds.flavours import padded
from tutti_native.gds.results import require_count
from tutti_native.resource import Resource

# Over all stores, since several may share an arena.
_serials = itertools.count()


class Location(NamedTuple):
    fd: int
    offset: int  # aligned
    size: int
    padded_size: int
    is_direct: bool
    serial: int  # unlike an fd or a key, never used for other bytes


class _Segment(NamedTuple):
    path: Path
    fd: int
    is_direct: bool


class Store(Resource):
    """Appends records to files in `folder`. Any number of threads may read; one may change it."""

    def __init__(self, folder: Path, segment_size: int = 256 << 20, *, direct: bool = True) -> None:
        self._folder, self._segment_size, self._direct = folder, segment_size, direct
        self._segments: list[_Segment] = []
        self._end = 0
        self._records: OrderedDict[str, Location] = OrderedDict()  # least recently read first
        self._evicting: set[str] = set()
        self._readers = 0
        self._idle = threading.Condition()
        # Called before the fds close, since their numbers will be used again.
        self.before_clearing: list[Callable[[], None]] = []

    def put(self, key: str, value: bytes) -> None:
        size = padded(len(value))
        if not 0 < size <= self._segment_size:
            raise ValueError(f"a value has 1 to {self._segment_size} bytes, not {len(value)}")
        require_space(self._folder, size)
        if not self._segments or self._end + size > self._segment_size:
            self._start_segment()
        _, fd, is_direct = self._segments[-1]
        with mmap.mmap(-1, size) as aligned:
            aligned[: len(value)] = value
            require_count(f"storing {key!r}", os.pwrite(fd, aligned, self._end), size)
        location = Location(fd, self._end, len(value), size, is_direct, next(_serials))
        self._records[key] = location
        self.touch(key)
        self._end += size

    def _start_segment(self) -> None:
        fd, name = tempfile.mkstemp(prefix="segment-", dir=self._folder)
        os.close(fd)
        path = Path(name)
        opened = open_direct(path, os.O_RDWR) if self._direct else (os.open(path, os.O_RDWR), False)
        self._segments.append(_Segment(path, *opened))
        self._end = 0

    def sync(self) -> None:
        for segment in self._segments:
            os.fsync(segment.fd)

    def locate(self, key: str) -> Location | None:
        """Does no I/O, and does not count as a use."""
        return None if key in self._evicting else self._records.get(key)

    def touch(self, key: str) -> None:
        with suppress(KeyError):
            self._records.move_to_end(key)

    @contextmanager
    def evicting(self) -> Iterator[str]:
        """Yields the least recently used key: hidden from now on, and gone afterwards."""
        key = next((key for key in list(self._records) if key not in self._evicting), None)
        if key is None:
            raise ValueError("the store has nothing to evict")
        self._evicting.add(key)
        try:
            yield key
        finally:
            self._records.pop(key, None)
            self._evicting.discard(key)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Keeps the fds open, and so every location good."""
        with self._idle:
            self._readers += 1
        try:
            yield
        finally:
            with self._idle:
                self._readers -= 1
                self._idle.notify_all()

    def clear(self, timeout: float = WAIT_SECONDS) -> None:
        """Remove every record and file, once the reads under way have ended."""
        with self._idle:
            if not self._idle.wait_for(lambda: not self._readers, timeout):
                raise DeadlineError(f"gave up after {timeout:g} s waiting for reads of the store")
            for forget in self.before_clearing:
                forget()
            self._records.clear()
            while self._segments:
                path, fd, _ = self._segments.pop()
                os.close(fd)
                path.unlink(missing_ok=True)

    def close(self) -> None:
        self.clear()
