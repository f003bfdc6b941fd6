"""A store, an arena and readers on them, with a watch on what reaches the library."""

from contextlib import ExitStack

import pytest

from tutti_native.gds.arena import Arena
from tutti_native.gds.engines import DirectEngine
from tutti_native.gds.reader import Reader, Request
from tutti_native.gds.results import Cause, GdsError
from tutti_native.gds.store import Store
from tutti_native.gds.verify import Landing, fresh_data

SLOT, SLOTS, LEASE = 256 << 10, 8, 0.5


class Watched:
    """Passes everything on to the library, and keeps a list."""

    def __init__(self, files, refuse=False):
        self.files, self.refuse = files, refuse
        self.offered, self.open, self.reads = [], [], []

    def register_file(self, fd):
        self.offered.append(fd)
        if self.refuse:
            raise GdsError("registering", Cause.LIBRARY, 5008, "the test refuses")
        return WatchedFile(self, fd)


class WatchedFile:
    def __init__(self, watch, fd):
        self.watch, self.fd, self.file = watch, fd, watch.files.register_file(fd)
        watch.open.append(fd)

    def read(self, buffer, offset):
        self.watch.reads.append((offset, buffer.size))
        return self.file.read(buffer, offset)

    def close(self):
        self.watch.open.remove(self.fd)
        self.file.close()


class Rig:
    def __init__(self, accel, files, scratch, closing):
        self.accel, self.scratch, self.keep = accel, scratch, closing.enter_context
        self.library = Watched(files)
        self.now = 0.0
        self.values = {}
        self.arena = self.keep(Arena(accel, SLOTS, SLOT, LEASE, lambda: self.now))
        self.store = self.keep(Store(scratch.path, 4 * SLOT))

    def put(self, key, size=5000):
        self.values[key] = fresh_data(size)
        self.store.put(key, self.values[key])
        return self.store.locate(key)

    def reader(self, direct=True, libraries=None):
        libraries = libraries or [self.library]
        return self.keep(Reader(self.accel, self.store, self.arena, *libraries, direct=direct))

    def engine(self):
        return self.keep(DirectEngine(self.accel, self.library))

    def get(self, reader, *keys):
        """Read whole values into the device and check them. Returns their routes, or errors."""
        landings = [Landing(self.accel, len(self.values[key])) for key in keys]
        requests = [Request(key, to.buffer) for key, to in zip(keys, landings, strict=True)]
        outcomes = reader.read(requests)
        for key, landing, outcome in zip(keys, landings, outcomes, strict=True):
            landing.check(b"" if outcome.error else self.values[key], f"reading {key!r}")
        return [outcome.error or outcome.route for outcome in outcomes]


@pytest.mark.needs("direct_io")
class WithRig:
    @pytest.fixture
    def rig(self, gds_scratch, accel, gds_files):
        with ExitStack() as closing:
            yield Rig(accel, gds_files, gds_scratch, closing)
