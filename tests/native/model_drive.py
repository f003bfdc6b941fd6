"""A slow NVMe controller in Python that shares no code with the engine, and can misbehave."""

import ctypes
import random
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

from tutti_native.nvme import BlockIo, PlainRegion, QueuePair
from tutti_native.resource import Resource
from tutti_native.snvme import HostBuffer

PAGE = 4096


@dataclass
class Request:
    """A command as the drive decoded it. A fault may change any field before it is carried out."""

    opcode: int
    cid: int
    lba: int
    blocks: int
    pieces: list[tuple[int, int]]
    sqid: int
    status: int = 0
    completions: int = 1


class ModelDrive(Resource):
    """Its bus scatters memory pages, and it completes each batch in a random order."""

    def __init__(self, block_size: int = 512, blocks: int = 16384) -> None:
        self.block_size, self.blocks = block_size, blocks
        self.media = bytearray(block_size * blocks)
        self.fault: Callable[[Request], object] = lambda request: None
        self.seen: list[Request] = []
        self.largest_batch = 0
        self._pages: dict[int, int] = {}
        self._stack = ExitStack()
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []
        self._queues = 0

    def allocate(self, size: int, page_size: int = PAGE) -> PlainRegion:
        buffer = self._stack.enter_context(HostBuffer(size))
        bus = []
        for page in range(buffer.address, buffer.address + buffer.size, page_size):
            bus.append((1 << 40) - 2 * page_size * (len(self._pages) + 1))
            self._pages.update({bus[-1] + at: page + at for at in range(0, page_size, PAGE)})
        return PlainRegion(buffer.address, buffer.size, page_size, bus)

    def open(self, depth: int = 64, max_transfer: int = 4 << 20, timeout: float = 20) -> BlockIo:
        self._queues += 1
        sq, cq, bells = (self.allocate(size).address for size in (depth * 64, depth * 16, 8))
        queue = QueuePair(
            sq=sq,
            cq=cq,
            sq_doorbell=bells,
            cq_doorbell=bells + 4,
            depth=depth,
            qid=self._queues,
            timeout=timeout,
        )
        thread = threading.Thread(target=self._serve, args=(sq, cq, bells, depth, queue.qid))
        thread.start()
        self._threads.append(thread)
        lists = self.allocate(32 << 10)
        return BlockIo(queue, lists, block_size=self.block_size, max_transfer=max_transfer)

    def close(self) -> None:
        self._stop.set()
        for thread in self._threads:  # a command under way may use any buffer
            thread.join(60)
        self._stack.close()

    def _serve(self, sq: int, cq: int, bells: int, depth: int, qid: int) -> None:
        tail, cq_head = (ctypes.c_uint32.from_address(bells + at) for at in (0, 4))
        head = posted = 0
        while not self._stop.wait(0.0002):
            batch = []
            while head != tail.value:
                batch.append(self._decode(ctypes.string_at(sq + head * 64, 64), qid))
                head = (head + 1) % depth
            self.largest_batch = max(self.largest_batch, len(batch))
            random.shuffle(batch)
            for request in batch:
                self._execute(request)
                for _ in range(request.completions):
                    while (posted + 1) % depth == cq_head.value and not self._stop.is_set():
                        time.sleep(0.0002)
                    lap, slot = divmod(posted, depth)
                    entry = struct.pack("<8xHHH", head, request.sqid, request.cid)
                    ctypes.memmove(cq + slot * 16, entry, 14)
                    status = ctypes.c_uint16.from_address(cq + slot * 16 + 14)
                    status.value = request.status << 1 | ~lap & 1
                    posted += 1

    def _decode(self, entry: bytes, qid: int) -> Request:
        opcode, flags, cid, first, second, lba, count = struct.unpack_from("<BBH20xQQQH", entry)
        length = (count + 1) * self.block_size
        pieces = list(self._sgl(first, second) if flags else self._prp(first, second, length))
        request = Request(opcode, cid, lba, count + 1, pieces if opcode else [], qid)
        self.seen.append(request)
        return request

    def _host(self, bus: int) -> int:
        return self._pages[bus - bus % PAGE] + bus % PAGE

    def _word(self, bus: int) -> int:
        return ctypes.c_uint64.from_address(self._host(bus)).value

    def _prp(self, first: int, second: int, length: int) -> Iterator[tuple[int, int]]:
        size = min(length, PAGE - first % PAGE)
        yield first, size
        left = length - size
        if 0 < left <= PAGE:
            yield second, left
            return
        while left > 0:
            if second % PAGE == PAGE - 8 and left > PAGE:
                second = self._word(second)
            assert self._word(second) % PAGE == 0
            yield self._word(second), min(left, PAGE)
            second, left = second + 8, left - PAGE

    def _sgl(self, address: int, tail: int) -> Iterator[tuple[int, int]]:
        kind, length = tail >> 60, tail & 0xFFFFFFFF
        if kind == 0:
            for at in range(address - address % PAGE, address + length, PAGE):
                yield max(at, address), min(at + PAGE, address + length) - max(at, address)
            return
        for at in range(address, address + length, 16):
            links = self._word(at + 8) >> 60 != 0
            assert links == (kind == 2 and at + 16 == address + length)
            yield from self._sgl(self._word(at), self._word(at + 8))

    def _execute(self, request: Request) -> None:
        if request.lba + request.blocks > self.blocks:
            request.status = 0x4080
        self.fault(request)
        at = request.lba * self.block_size
        for bus, size in [] if request.status else request.pieces:
            if request.opcode == 1:
                self.media[at : at + size] = ctypes.string_at(self._host(bus), size)
            else:
                ctypes.memmove(self._host(bus), bytes(self.media[at : at + size]), size)
            at += size
