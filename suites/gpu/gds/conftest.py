import os

import pytest

from tutti_native.gds.verify import Landing, fresh_data


class Bench:
    """Makes registered files and guarded buffers."""

    def __init__(self, accel, driver, scratch):
        self.accel, self.driver, self.scratch = accel, driver, scratch

    def open(self, path, flags=os.O_RDONLY):
        return self.driver.register_file(self.scratch.open(path, flags))

    def file_of(self, size):
        """A file to read, and its contents."""
        data = fresh_data(size)
        return self.open(self.scratch.file(data)), data

    def landing(self, size, skew=0, registered=True):
        """Unregistered all the same, if it is more than the library can register."""
        landing = Landing(self.accel, size, skew)
        if registered and self.driver.can_register(landing.whole):
            self.driver.register_buffer(landing.whole)
        return landing


@pytest.fixture
def bench(gds, gds_scratch, accel):
    return Bench(accel, gds, gds_scratch)


@pytest.fixture
def lacks_batches(gds):
    return "" if gds.library.has("batches") else f"{gds.library} has no usable batches"


@pytest.fixture
def lacks_streams(gds):
    return "" if gds.library.has("streams") else f"{gds.library} has no usable streams"
