"""What a load runs on. Only a file that we made can be written."""

import fcntl
import mmap
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tutti_native.errors import SetupError
from tutti_native.gds._gds import ffi
from tutti_native.gds.files import Scratch
from tutti_native.gds.flavours import ALIGNMENT
from tutti_native.gds.load.job import Job, JobError
from tutti_native.gds.results import errno_error, require_count
from tutti_native.nvme import pattern
from tutti_native.nvme.metrics import MIB
from tutti_native.resource import Resource

_PIECE = 8 * MIB


class Target:
    """`size` bytes from `offset` of an O_DIRECT fd, to be read. The caller keeps the fd.

    They can be verified if they hold the pattern of the write number `write`.
    """

    def __init__(self, fd: int, size: int, offset: int = 0, write: int | None = None) -> None:
        self.fd, self.size, self.offset, self.write = fd, size, offset, write
        self.name = os.readlink(f"/proc/self/fd/{fd}")
        if not fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_DIRECT:
            raise SetupError(
                f"{self.name} is not open with O_DIRECT, so a load would measure the page cache. "
                "Choose a filesystem that has it."
            )
        if offset < 0 or offset % ALIGNMENT:
            raise JobError(f"the offset must be a multiple of 4 KiB, not {offset} bytes.")

    @property
    def sysfs(self) -> Path:
        status = os.fstat(self.fd)
        device = status.st_rdev or status.st_dev
        return Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}")

    def admit(self, job: Job) -> None:
        if job.write_percent:
            raise JobError(f"{self.name} is not a file of ours, so it is only read.")
        if job.verify and self.write is None:
            raise JobError(f"what {self.name} should hold is unknown, so it cannot be verified.")

    def prepare(self, job: Job) -> Any:
        """Called before each run. Returns how often each block was rewritten, if any was."""
        return ffi.NULL

    def forget(self) -> None:
        """The contents are no longer known."""


class LoadFile(Target, Resource):
    """A new file of patterned data, in a new folder in `folder`. Closing it removes both."""

    def __init__(self, folder: Path, size: int) -> None:
        if size < 1 or size % ALIGNMENT:
            raise JobError(f"the file's size must be a multiple of 4 KiB, not {size} bytes.")
        with ExitStack() as stack:
            self.scratch = stack.enter_context(Scratch(folder, size))
            self.path = self.scratch.file()
            super().__init__(self.scratch.open(self.path, os.O_RDWR), size)
            self._fill()
            stack.pop_all()

    def _fill(self) -> None:
        write = pattern.new_write()
        try:
            with mmap.mmap(-1, _PIECE) as memory:
                for at in range(0, self.size, _PIECE):
                    with memoryview(memory)[: self.size - at] as piece:
                        pattern.fill(piece, at // pattern.SECTOR, pattern.SECTOR, write)
                        moved = os.pwrite(self.fd, piece, at)
                        require_count(f"filling {self.name}", moved, len(piece))
            os.fsync(self.fd)
        except OSError as error:
            raise errno_error(f"filling {self.name}", error.errno or 0) from None
        self.write, self._block, self._rewrites = write, 0, ffi.NULL

    def admit(self, job: Job) -> None:
        pass

    def prepare(self, job: Job) -> Any:
        if not job.verify:
            if job.write_percent:
                self.forget()
            return ffi.NULL
        if self.write is None or self._block not in (0, job.size):
            self._fill()
        if job.write_percent and not self._block:
            self._block, self._rewrites = job.size, ffi.new("uint32_t[]", self.size // job.size)
        return self._rewrites

    def forget(self) -> None:
        self.write = None

    def close(self) -> None:
        self.scratch.close()
