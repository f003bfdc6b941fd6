"""The engine's queue pairs, each served by a relay to the kernel. See relay.c."""

import errno
import importlib
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from enum import Enum
from functools import cached_property, partial
from types import ModuleType
from typing import NamedTuple

from tutti_native.errors import DeadlineError, QualError, SetupError
from tutti_native.nvme import BlockIo, NvmeError, PlainRegion, QueuePair, Region
from tutti_native.nvme._nvme import ffi
from tutti_native.nvme.region import view
from tutti_native.nvme.status import KERNEL_ERROR
from tutti_native.resource import Resource
from tutti_native.snvme.memory import HUGE_PAGE, HostBuffer
from tutti_native.snvme.queues import LIST_BYTES

_URING, _POLLED, _PASSTHROUGH = 1, 2, 4  # enum tq_engine
# How a kernel says that it lacks an engine, or that its policy forbids one.
_NOT_OFFERED = (errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY, errno.EPERM, errno.EACCES)


class Engine(Enum):
    """Best first. Pass-through gives the drive's own status, and never retries or merges."""

    POLLED_PASSTHROUGH = _URING | _PASSTHROUGH | _POLLED
    PASSTHROUGH = _URING | _PASSTHROUGH
    POLLED = _URING | _POLLED
    URING = _URING
    AIO = 0

    @property
    def polls(self) -> bool:
        return bool(self.value & _POLLED)

    @property
    def passes_through(self) -> bool:
        return bool(self.value & _PASSTHROUGH)

    def __str__(self) -> str:
        words = ["Linux AIO" if self is Engine.AIO else "io_uring"]
        return ", ".join(words + ["pass-through"] * self.passes_through + ["polled"] * self.polls)


class StockDisk(NamedTuple):
    """A namespace as the kernel shows it."""

    disk: str  # the path of its block device
    block_size: int
    max_data_size: int
    q_depth: int
    nsid: int = 1
    generic: str = ""  # the path of its pass-through node, if that may be used
    polls: bool = False  # the driver has queues for polling


def _extension() -> ModuleType:
    try:
        return importlib.import_module("tutti_native.stock._stock")
    except ImportError:
        raise SetupError(
            "tutti-qual was built without liburing, so it cannot use the stock driver's queues. "
            "Install liburing-dev, and then tutti-qual again."
        ) from None


class _RelayedPair(QueuePair):
    def __init__(self, depth: int, name: str) -> None:
        sizes = {"sq": 64 * depth, "cq": 16 * depth, "sq_doorbell": 4, "cq_doorbell": 4}
        self._memory = {part: ffi.new("char[]", size) for part, size in sizes.items()}
        sq, cq, tail, head = (int(ffi.cast("uintptr_t", each)) for each in self._memory.values())
        super().__init__(sq=sq, cq=cq, sq_doorbell=tail, cq_doorbell=head, depth=depth, name=name)

    def protocol_error(self, outcome: int, timeout: float) -> QualError:
        """The relay keeps the protocol, so only a timeout comes here."""
        return DeadlineError(
            f"gave up after {timeout:g} s waiting for {self.in_flight} command(s) on {self.name}. "
            "Look in the kernel log for a timeout or a reset."
        )


class StockIo(BlockIo, Resource):
    """Reads and writes by PRP, from memory that `StockQueues.allocate` gave."""

    def __init__(self, info: StockDisk, engine: Engine, lists: Region, name: str) -> None:
        queue = _RelayedPair(info.q_depth, name)
        super().__init__(
            queue,
            lists,
            block_size=info.block_size,
            max_transfer=info.max_data_size,
            nsid=info.nsid,
        )
        self._disk, self._passes_through, native = info.disk, engine.passes_through, _extension()
        path, direct = (info.generic, 0) if engine.passes_through else (info.disk, os.O_DIRECT)
        with ExitStack() as self._stack:
            fd = os.open(path, os.O_RDWR | direct)
            self._stack.callback(os.close, fd)
            address = int(ffi.cast("uintptr_t", queue.struct))
            self._relay = native.lib.tq_relay_open(address, fd, engine.value, info.block_size)
            if not self._relay:
                raise OSError(native.ffi.errno, os.strerror(native.ffi.errno), path)
            self._stack.callback(native.lib.tq_relay_close, self._relay)
            self._stack = self._stack.pop_all()

    def pin(self, region: Region, stride: int, count: int) -> None:
        """Spare the kernel from pinning these `count` buffers for each command, if it can."""
        self.queue.require_usable()
        register = partial(_extension().lib.tq_relay_pin, self._relay, region.address, stride)
        if not (register(count) and self._passes_through):
            return
        # Which memory pass-through takes as a registered buffer depends on the kernel's release.
        first = view(region, 0, stride)
        kept = bytes(first)
        try:
            self.read(0, stride // self.block_size, region)
        except NvmeError:
            register(0)
        first[:] = kept

    def flush(self) -> None:
        with open(self._disk, "rb", buffering=0) as disk:
            os.fdatasync(disk)

    def close(self) -> None:
        self.queue.retire("it was closed")
        self._stack.close()


class StockQueues(Resource):
    """`count` queues on the first of `engines` that works here. They open the disk for writing.

    The kernel keeps a command's memory until the command ends, so closing is always safe.
    """

    def __init__(
        self, info: StockDisk, count: int = 1, engines: Sequence[Engine] = tuple(Engine)
    ) -> None:
        self.info = info
        self._ios: list[StockIo] = []
        with ExitStack() as self._stack:
            self._lists = self.allocate(LIST_BYTES)  # built as for a drive, and never read
            self.engine = self._choose(engines)
            self.add(count)
            self._stack = self._stack.pop_all()

    def _choose(self, engines: Sequence[Engine]) -> Engine:
        refusals, block = [], self.allocate(self.info.block_size)
        for engine in engines:
            if (engine.polls and not self.info.polls) or (
                engine.passes_through and not self.info.generic
            ):
                continue
            try:
                with StockIo(self.info._replace(q_depth=2), engine, self._lists, "") as io:
                    io.read(0, 1, block)
            except DeadlineError:
                raise
            except OSError as error:
                refusals.append(f"{engine}: {error.strerror}")
            except NvmeError as error:
                if error.code - KERNEL_ERROR not in _NOT_OFFERED:
                    return engine  # the drive failed the read, which the tests will say
                refusals.append(f"{engine}: {os.strerror(error.code - KERNEL_ERROR)}")
            else:
                return engine
        raise SetupError(
            f"the kernel offers no way to queue commands on {self.info.disk} "
            f"({'; '.join(refusals)}). Allow io_uring or Linux AIO."
        )

    def allocate(self, size: int) -> Region:
        """Memory that lives until the queues are gone. Huge pages make for shorter lists."""
        buffer = self._stack.enter_context(HostBuffer(size, huge=size >= HUGE_PAGE))
        return PlainRegion.identity(buffer.address, buffer.size)

    @cached_property
    def merging_engine(self) -> Engine:
        """The best that goes through the block layer, which joins neighbouring commands."""
        return self._choose([engine for engine in Engine if not engine.passes_through])

    def add(self, count: int, depth: int | None = None, *, merge: bool = False) -> list[StockIo]:
        """More queues, each of which holds one command less than its depth."""
        engine = self.merging_engine if merge else self.engine
        info = self.info._replace(q_depth=depth or self.info.q_depth)
        for index in range(count):
            name = f"{info.disk} queue {index + 1} ({engine})"
            try:
                io = StockIo(info, engine, self._lists, name)
            except OSError as error:
                raise SetupError(
                    f"cannot open {name}: {error.strerror}. Raise fs.aio-max-nr or `ulimit -n`."
                ) from None
            self._ios.append(self._stack.enter_context(io))
        return self._ios[len(self._ios) - count :]

    def __getitem__(self, index: int) -> StockIo:
        return self._ios[index]

    def __iter__(self) -> Iterator[StockIo]:
        return iter(self._ios)

    def close(self) -> None:
        self._stack.close()
