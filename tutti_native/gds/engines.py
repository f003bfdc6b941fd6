"""The engines that move bytes between endpoints: files and memory."""

import threading
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from tutti_native.accel import Accelerator, Buffer, Stream, ffi, pointer
from tutti_native.errors import QualError
from tutti_native.gds.results import GdsError, require_count
from tutti_native.resource import Resource


class Handle(Protocol):
    def read(self, buffer: Buffer, offset: int) -> int: ...

    def close(self) -> None: ...


class Files(Protocol):
    """A library's `Driver`, or `HostFiles`."""

    def register_file(self, fd: int) -> Handle: ...


class FileRef(NamedTuple):
    """A range of a file. The default one is invalid."""

    fd: int = -1
    offset: int = 0
    padded_size: int = 0
    handle: Handle | None = None
    engine: "Engine | None" = None  # the one that made the handle

    @property
    def valid(self) -> bool:
        return self.fd >= 0


Endpoint = FileRef | Buffer


def is_device(endpoint: Endpoint) -> bool:
    return isinstance(endpoint, Buffer) and endpoint.host_address is None


class Item(NamedTuple):
    source: Endpoint
    destination: Endpoint
    size: int
    source_offset: int = 0
    destination_offset: int = 0
    tag: int = 0  # the caller's own


class Failure(NamedTuple):
    item: Item
    error: QualError


def plan(items: Iterable[Item]) -> tuple[list[Item], list[Failure]]:
    """The items to run, unmerged, and those rejected. The source's length is not known here."""
    accepted, rejected = [], []
    for item in items:
        _, to, size, start, at, _ = item
        room = to.size if isinstance(to, Buffer) else to.padded_size
        if size and (min(size, start, at) < 0 or at + size > room or start >> 62):
            text = f"{size} bytes from {start} do not fit at {at} in a destination of {room}"
            rejected.append(Failure(item, QualError(text)))
        elif size:
            accepted.append(item)
    return accepted, rejected


class Job:
    """Items under way on any of several engines."""

    def __init__(self, engines: Iterable["Engine"]) -> None:
        self._engines = list(engines)
        self._failures: list[Failure] = []
        self.streams: dict[CopyEngine, Stream] = {}

    def submit(self, items: Iterable[Item]) -> None:
        """Each item goes to the first engine that takes it. A failure affects that item alone."""
        accepted, rejected = plan(items)
        self._failures += rejected
        for item in accepted:
            try:
                self._engine_for(item).start(item, self)
            except QualError as error:
                self._failures.append(Failure(item, error))

    def _engine_for(self, item: Item) -> "Engine":
        for engine in self._engines:
            if engine.takes(item.source, item.destination):
                return engine
        raise QualError("no engine moves bytes between these two kinds of endpoint")

    def wait(self) -> list[Failure]:
        """Reports each failure once."""
        while self.streams:
            engine, stream = self.streams.popitem()
            engine.finish(stream)
        failures, self._failures = self._failures, []
        return failures


class Engine(Resource):
    @abstractmethod
    def takes(self, source: Endpoint, destination: Endpoint) -> bool: ...

    @abstractmethod
    def start(self, item: Item, job: Job) -> None: ...

    def register_file(self, fd: int, offset: int, padded_size: int) -> FileRef:
        """An invalid reference, if this engine does not accept the file."""
        return FileRef()

    def release(self, ref: Endpoint) -> None:
        """Does nothing for a reference that is not this engine's."""


class CopyEngine(Engine):
    """Memory to memory. A copy to or from the device runs while the caller reads on."""

    def __init__(self, accel: Accelerator) -> None:
        self._accel = accel
        self._idle: list[Stream] = []
        self._lock = threading.Lock()

    def takes(self, source: Endpoint, destination: Endpoint) -> bool:
        return isinstance(source, Buffer) and isinstance(destination, Buffer)

    def start(self, item: Item, job: Job) -> None:
        assert isinstance(item.source, Buffer) and isinstance(item.destination, Buffer)
        if item.source_offset + item.size > item.source.size:
            raise QualError(f"{item.size} bytes at {item.source_offset} overrun the source")
        ends = item.destination, item.source
        to, source = (end.host_address or end.address for end in ends)
        to, source = to + item.destination_offset, source + item.source_offset
        if item.source.host_address and item.destination.host_address:
            ffi.memmove(pointer(to), pointer(source), item.size)
            return
        if self not in job.streams:
            with self._lock:
                job.streams[self] = self._idle.pop() if self._idle else self._accel.stream()
        job.streams[self].copy_raw(to, source, item.size)

    def finish(self, stream: Stream) -> None:
        stream.synchronize(what="staged copies")
        self._idle.append(stream)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


@dataclass
class _Shared:
    handle: Handle
    count: int = 0


class DirectEngine(Engine):
    """File to device, through the library. A read is over when `start` returns."""

    def __init__(self, accel: Accelerator, files: Files) -> None:
        self._accel, self._files = accel, files
        self._shared: dict[int, _Shared] = {}
        self._lock = threading.Lock()
        self.last_refusal: GdsError | None = None

    def takes(self, source: Endpoint, destination: Endpoint) -> bool:
        return isinstance(source, FileRef) and source.engine is self and is_device(destination)

    def register_file(self, fd: int, offset: int, padded_size: int) -> FileRef:
        if fd < 0:
            return FileRef()
        with self._lock:
            if fd not in self._shared:
                self._accel.activate()
                try:
                    self._shared[fd] = _Shared(self._files.register_file(fd))
                except GdsError as error:
                    self.last_refusal = error
                    return FileRef()
            self._shared[fd].count += 1
            return FileRef(fd, offset, padded_size, self._shared[fd].handle, self)

    def _entry(self, ref: Endpoint) -> _Shared | None:
        """None too for a reference from before its fd's number was used again."""
        if isinstance(ref, FileRef) and (shared := self._shared.get(ref.fd)):
            return shared if shared.handle is ref.handle else None
        return None

    def release(self, ref: Endpoint) -> None:
        with self._lock:
            if isinstance(ref, FileRef) and (shared := self._entry(ref)):
                shared.count -= 1
                if not shared.count:
                    self._shared.pop(ref.fd).handle.close()

    def start(self, item: Item, job: Job) -> None:
        assert isinstance(item.source, FileRef) and isinstance(item.destination, Buffer)
        if not (shared := self._entry(item.source)):
            raise QualError(f"fd {item.source.fd} has no handle: register the file first")
        self._accel.activate()
        offset = item.source.offset + item.source_offset
        moved = shared.handle.read(
            item.destination.part(item.destination_offset, item.size), offset
        )
        require_count(f"the direct read at {offset} of fd {item.source.fd}", moved, item.size)

    def close(self) -> None:
        with self._lock:
            while self._shared:
                self._shared.popitem()[1].handle.close()
