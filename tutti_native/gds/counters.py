"""A library's own count of the transfers that took each path."""

from typing import NamedTuple

from tutti_native.gds.library import Driver, GdsLibrary

_PER_GPU_LEVEL = 3


class Counters(NamedTuple):
    """Summed over all GPUs. One call may count several times."""

    p2p: int = 0
    nvfs: int = 0
    posix: int = 0
    unaligned: int = 0

    def since(self, earlier: "Counters") -> "Counters":
        return Counters(*(now - then for now, then in zip(self, earlier, strict=True)))

    def __str__(self) -> str:
        return ", ".join(f"{name} {value}" for name, value in self._asdict().items())


def open_counting(library: GdsLibrary) -> Driver:
    """Open the driver with statistics on, if it has them. They have crashed processes at exit."""
    has_switch = library.has("statistics") and library.exports("SetStatsLevel")
    if has_switch:
        library.call("SetStatsLevel", _PER_GPU_LEVEL)
    driver = Driver(library)
    if has_switch:
        library.call("StatsStart")
    return driver


def counters(library: GdsLibrary, *, writes: bool = False) -> Counters:
    library.require("statistics")
    statistics = library.fetch("GetStatsL3", "gds_statistics")
    # hipFile indexes the records by ordinal, so its GPU count does not say which are in use.
    records = [gpu.writes if writes else gpu.reads for gpu in statistics.gpus]
    return Counters(*(sum(getattr(each, name) for each in records) for name in Counters._fields))
