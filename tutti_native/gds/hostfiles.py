"""What stands in for a GDS library on the HOST profile, whose device memory is the CPU's."""

import mmap
import os

from tutti_native.accel import Buffer, ffi, pointer
from tutti_native.gds.flavours import ALIGNMENT, padded
from tutti_native.gds.results import errno_error


class HostFile:
    """Like a library's handle, it stays with the file that was registered, not with the number."""

    def __init__(self, fd: int) -> None:
        try:
            self._fd = os.dup(fd)
        except OSError as error:
            raise errno_error(f"registering fd {fd}", error.errno or 0) from None

    def read(self, buffer: Buffer, offset: int) -> int:
        memory = memoryview(ffi.buffer(pointer(buffer.address), buffer.size))
        try:
            if not (buffer.address | buffer.size | offset) % ALIGNMENT:
                return os.preadv(self._fd, [memory], offset)
            skip = offset % ALIGNMENT
            with mmap.mmap(-1, padded(skip + buffer.size)) as bounce:
                end = min(os.preadv(self._fd, [bounce], offset - skip), skip + buffer.size)
                data = bounce[skip:end]
        except OSError as error:
            what = f"the read of {buffer.size} bytes at {offset}"
            raise errno_error(what, error.errno or 0) from None
        memory[: len(data)] = data
        return len(data)

    def close(self) -> None:
        fd, self._fd = self._fd, -1
        if fd >= 0:
            os.close(fd)


class HostFiles:
    def register_file(self, fd: int) -> HostFile:
        return HostFile(fd)
