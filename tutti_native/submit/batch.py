"""Requests, and batches of them in device memory."""

import array
import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from tutti_native.accel import Accelerator, Buffer
from tutti_native.resource import Resource
from tutti_native.submit._wire import lib

_REQUEST = struct.Struct("<QQIBBBx")
MAX_REQUESTS = 1 << 31


class Opcode(IntEnum):
    FLUSH = lib.IO_FLUSH
    WRITE = lib.IO_WRITE
    READ = lib.IO_READ


class Result(IntEnum):
    """What became of a request. Any other value is the NVMe status that failed it."""

    DONE = 0
    REFUSED = lib.IO_REFUSED
    UNANSWERED = lib.IO_UNANSWERED
    NOT_SENT = lib.IO_NOT_SENT


class Extent(NamedTuple):
    """A range of the volume, and where it lies in a buffer. `rotation` is its first drive."""

    offset: int
    size: int
    buffer_offset: int = 0
    rotation: int = 0


class Request(NamedTuple):
    """One command's worth, as struct io_request."""

    offset: int
    buffer_offset: int
    size: int
    opcode: int
    rotation: int = 0
    use_sgl: bool = False


def pack_requests(requests: Sequence[Request]) -> bytes:
    try:
        return b"".join([_REQUEST.pack(*request) for request in requests])
    except struct.error as error:
        raise ValueError(f"a request has a field out of range: {error}") from None


class Batch(Resource):
    """Room on the device for `count` requests and their results. It can be launched many times.

    `reach` is how much of a buffer the requests cover.
    """

    def __init__(self, accel: Accelerator, count: int, size: int, reach: int) -> None:
        if not 0 < count <= MAX_REQUESTS:
            raise ValueError(f"a batch holds 1 to {MAX_REQUESTS} requests, not {count}")
        self.count, self.size, self.reach = count, size, reach
        self.word_aligned = True
        self._memory = accel.malloc(count * (_REQUEST.size + 4))
        self.requests: Buffer = self._memory.part(0, count * _REQUEST.size)
        self.result_words: Buffer = self._memory.part(self.requests.size)

    @classmethod
    def of(cls, accel: Accelerator, requests: Sequence[Request]) -> "Batch":
        """The requests as they are. The kernel refuses any that a drive must not get."""
        data = pack_requests(requests)
        reach = max((request.buffer_offset + request.size for request in requests), default=0)
        batch = cls(accel, len(requests), sum(request.size for request in requests), reach)
        batch.word_aligned = not any(request.buffer_offset % 8 for request in requests)
        batch.requests.write(data)
        return batch

    def results(self) -> list[int]:
        """Each request's Result or NVMe status, once a launch is over."""
        return array.array("I", self.result_words.read()).tolist()

    def close(self) -> None:
        self._memory.close()
