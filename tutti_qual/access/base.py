"""What every way to a drive offers: identify and admin commands, verified I/O and timed I/O."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import ClassVar, Protocol

from tutti_native.errors import QualError, SetupError
from tutti_native.nvme import Region, Transfer
from tutti_native.pci import Bdf
from tutti_qual.access.spans import Disk
from tutti_qual.access.timed import TimedIo
from tutti_qual.drive.health import Controller, controller_of
from tutti_qual.drive.target import GuardedDrive


class Queue(Protocol):
    """Reads and writes of one namespace. A failed command raises. See `nvme.BlockIo`."""

    @property
    def name(self) -> str: ...
    @property
    def max_blocks(self) -> int: ...
    def run(
        self,
        transfers: Iterable[Transfer],
        *,
        sgl: bool = False,
        per_command: int | None = None,
        window: int | None = None,
    ) -> object: ...
    def read(self, lba: int, blocks: int, region: Region) -> None: ...
    def write(self, lba: int, blocks: int, region: Region) -> None: ...
    def flush(self) -> None: ...
    def write_pattern(self, lba: int, blocks: int, region: Region) -> int: ...
    def check_pattern(self, write: int, lba: int, blocks: int, region: Region) -> None: ...


class Queues(Protocol):
    """Queues that are open on one disk, and memory that they can reach until they close."""

    @property
    def info(self) -> Disk: ...
    def allocate(self, size: int) -> Region: ...
    def __getitem__(self, index: int) -> Queue: ...


def _node_of(bdf: Bdf) -> Path:
    if found := controller_of(bdf):
        return found.node
    raise SetupError(
        f"{bdf} cannot be asked for its identity and health: its driver is "
        f"{bdf.driver() or 'none'}. Give it to nvme, with `tutti-qual recover {bdf}` if it is idle."
    )


class _ControllerAt(Controller):
    """Looks for its node before each command, because a bind gives the drive another."""

    def __init__(self, bdf: Bdf) -> None:
        super().__init__(_node_of(bdf))
        self._bdf = bdf

    def _ask(self, *command: int, **more: int) -> tuple[int, bytes]:
        self.node = _node_of(self._bdf)
        return super()._ask(*command, **more)


class DriveAccess(ABC):
    """One way to one drive. Without `drive`, which only the guard gives, it cannot write."""

    name: ClassVar[str]
    source: ClassVar[str]  # the first word of the names of its measurements
    alignment: ClassVar[int]  # of a buffer's address, in bytes

    def __init__(self, bdf: Bdf, drive: GuardedDrive | None = None, emulated: bool = False) -> None:
        self.bdf, self.emulated, self._drive = bdf, emulated, drive

    @property
    def drive(self) -> GuardedDrive:
        if self._drive is None:
            raise QualError(
                "only a test marked destructive may open queues, even to read, because that takes "
                "the drive from the kernel. A safe test reads a disk with tutti_native.direct."
            )
        return self._drive

    def controller(self) -> Controller:
        """Identify, and the admin commands that only read."""
        return _ControllerAt(self.bdf)

    @abstractmethod
    def disk(self) -> Disk:
        """Make the drive ready for I/O, and describe the namespace that tests use."""

    @abstractmethod
    def queues(self, count: int, depth: int | None = None) -> AbstractContextManager[Queues]:
        """For verified I/O. The depth is by default the one that the host is set up for."""

    @abstractmethod
    def timed(self, cpus: Sequence[int], queues: int, span: int = 0) -> TimedIo:
        """For timed I/O on up to `queues` queues, over `span` bytes or the usual number."""
