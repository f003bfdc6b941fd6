"""The counts of the transfers that took each path: a library's own, and nvidia-fs's."""

import operator
import re
from pathlib import Path
from typing import Any, NamedTuple

from tutti_native.errors import SetupError
from tutti_native.gds import settings
from tutti_native.gds.kinds import Verdict
from tutti_native.gds.library import Driver, GdsLibrary
from tutti_native.gds.precondition import read
from tutti_native.gds.results import GdsError

_PER_GPU_LEVEL = 3
NVIDIA_FS_STATISTICS = Path("/proc/driver/nvidia-fs/stats")


class UnreadableCountersError(SetupError):
    """The library has none, or we do not know where in its statistics they lie."""


class Counters(NamedTuple):
    """One call may count several times."""

    p2p: int = 0
    nvfs: int = 0
    posix: int = 0
    unaligned: int = 0
    routed: int = 0  # by way of another GPU, or of host memory

    def since(self, earlier: "Counters") -> "Counters":
        return Counters(*(now - then for now, then in zip(self, earlier, strict=True)))

    @property
    def verdict(self) -> Verdict | None:
        """None if nothing was counted, as cuFile does not for batches."""
        if self.posix:
            return Verdict.MIXED if self.p2p or self.nvfs else Verdict.BOUNCED
        if self.routed:
            return Verdict.UNPROVEN
        return Verdict.DIRECT if self.p2p or self.nvfs else None

    def __str__(self) -> str:
        shown = ((name, n) for name, n in self._asdict().items() if n or name != "routed")
        return ", ".join(f"{name} {value}" for name, value in shown)


class BatchCounters(NamedTuple):
    """Entries of the whole process. Those that are neither kind may have taken either path."""

    total: int
    direct: int
    posix: int


def open_counting(library: GdsLibrary) -> Driver:
    """Open the driver with statistics on, if it has them. They have crashed processes at exit."""
    has_switch = library.has("statistics") and library.exports("SetStatsLevel")
    has_switch = has_switch and not _would_crash(library)
    if has_switch:
        library.call("SetStatsLevel", _PER_GPU_LEVEL)
    driver = Driver(library)
    if has_switch:
        library.call("StatsStart")
    return driver


def _would_crash(library: GdsLibrary) -> bool:
    is_old = library.version < library.flavour.statistics_need_topology_before
    key = "miscellaneous.skip_topology_detection"
    return is_old and settings.is_on("CUFILE_SKIP_TOPOLOGY_DETECTION", key)


def _statistics(library: GdsLibrary) -> Any:
    if not library.has("statistics"):
        raise UnreadableCountersError(f"{library} has no counters")
    if _would_crash(library):
        raise UnreadableCountersError(f"{library} cannot count without topology detection")
    if layout := library.flavour.statistics_layout(library.version):
        try:
            found = library.fetch("GetStatsL3", layout)
        except GdsError as error:
            raise UnreadableCountersError(str(error)) from None
        if found.gpu_count <= len(found.gpus):
            return found
    raise UnreadableCountersError(f"the layout of the statistics of {library} is unknown")


def counters(library: GdsLibrary, *, writes: bool = False, gpu: int | None = None) -> Counters:
    """Of one GPU, by its ordinal, or else summed over all."""
    statistics = _statistics(library)
    # hipFile indexes the records by ordinal, so its GPU count does not say which are in use.
    records = [each.writes if writes else each.reads for each in statistics.gpus]
    if gpu is not None and not (records := records[gpu : gpu + 1]):
        raise UnreadableCountersError(f"{library} keeps no counters for GPU {gpu}")
    return Counters(*(sum(getattr(each, name) for each in records) for name in Counters._fields))


class Tally:
    """What the library counts for one GPU from now on. `blind` says why it cannot be asked."""

    def __init__(self, library: GdsLibrary, gpu: int) -> None:
        self._library, self._gpu, self.blind = library, gpu, ""
        try:
            self._before, self._batches_before = self._now(), self._batches_now()
        except UnreadableCountersError as error:
            self.blind = str(error)

    def _now(self) -> Counters:
        both = (counters(self._library, writes=each, gpu=self._gpu) for each in (False, True))
        return Counters(*map(sum, zip(*both, strict=True)))

    def _batches_now(self) -> BatchCounters:
        statistics = _statistics(self._library)
        its = statistics.batches
        return BatchCounters(its.total[0], its.queued[0] + its.nvfs[0] + its.p2p[0], its.posix[0])

    def counts(self) -> Counters | None:
        """Reads and writes together."""
        return None if self.blind else self._now().since(self._before)

    def batches(self) -> BatchCounters:
        if self.blind:
            return BatchCounters(0, 0, 0)
        return BatchCounters(*map(operator.sub, self._batches_now(), self._batches_before))


def nvidia_fs_mib(statistics: Path = NVIDIA_FS_STATISTICS) -> int | None:
    """What the module has read and written for the whole host. It needs rw_stats_enabled=1."""
    found = re.findall(
        r"^(?:Reads|Writes)\b.*\b(?:read|write)MiB=(\d+)", read(statistics) or "", re.M
    )
    return sum(map(int, found)) if found else None
