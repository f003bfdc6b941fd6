"""The words through which a host talks to a resident kernel, in a shared file."""

import mmap
import os
import time
from pathlib import Path

from tutti_native.accel import Accelerator, ffi
from tutti_native.accel.runtime import address_of
from tutti_native.errors import DeadlineError
from tutti_native.resource import Resource

# Byte offsets in struct Mailbox of resident.cuh.
FIELDS = {
    "stop": 0,
    "request_number": 4,
    "request": 8,
    "ready": 64,
    "expired": 68,
    "reply_number": 72,
    "reply": 76,
}
_REQUEST_NUMBER, _REQUEST, _REPLY_NUMBER, _REPLY = (
    FIELDS[name] // 4 for name in ("request_number", "request", "reply_number", "reply")
)


class Mailbox(Resource):
    """Another process can map `path`. The file is in memory: a disk's pages may not be pinned."""

    def __init__(self, accel: Accelerator) -> None:
        self._file = os.fdopen(os.memfd_create("tutti-mailbox"), "r+b")
        self._file.truncate(mmap.PAGESIZE)
        self.path = Path(f"/proc/{os.getpid()}/fd/{self._file.fileno()}")
        # The mapping lasts as long as these words, so it outlives the registration.
        self._words = memoryview(mmap.mmap(self._file.fileno(), mmap.PAGESIZE)).cast("I")
        self.buffer = accel.register(address_of(ffi.from_buffer(self._words)), mmap.PAGESIZE)
        accel.own(self)

    def __getitem__(self, field: str) -> int:
        return int(self._words[FIELDS[field] // 4])

    def __setitem__(self, field: str, value: int) -> None:
        self._words[FIELDS[field] // 4] = value

    def clear(self) -> None:
        self.buffer.fill(0)

    def ask(self, request: int, timeout: float = 10) -> int:
        """Send a word and spin until the kernel answers. It relies on x86-64's store order."""
        words = self._words
        number = (words[_REQUEST_NUMBER] + 1) & 0xFFFFFFFF
        deadline = time.monotonic() + timeout
        words[_REQUEST] = request
        words[_REQUEST_NUMBER] = number
        while words[_REPLY_NUMBER] != number:
            if time.monotonic() > deadline and words[_REPLY_NUMBER] != number:
                raise DeadlineError(f"no reply to mailbox request {number} in {timeout:g} s")
        return int(words[_REPLY])

    def close(self) -> None:
        self.buffer.close()
        self._file.close()
