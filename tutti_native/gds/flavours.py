"""How the vendors' GDS libraries differ, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field

Version = tuple[int, ...]

ALIGNMENT = 4096

# The calls, without the prefix: C result type (E is the error structure) and parameters.
_TRANSFER = "void *, void *, size_t, int64_t, int64_t"
_QUEUED = "void *, void *, size_t *, int64_t *, int64_t *, int64_t *, void *"
CALLS = {
    "DriverOpen": ("E", ""),
    "DriverClose": ("E", ""),
    "HandleRegister": ("E", "void **, struct gds_descriptor *"),
    "HandleDeregister": ("void", "void *"),
    "BufRegister": ("E", "void *, size_t, int"),
    "BufDeregister": ("E", "void *"),
    "Read": ("int64_t", _TRANSFER),
    "Write": ("int64_t", _TRANSFER),
    "UseCount": ("int64_t", ""),
    "DriverGetProperties": ("E", "void *"),
    "DriverGetP2PFlags": ("E", "int, int *"),
    "GetParameterPosixPoolSlabArray": ("E", "size_t *, size_t *, int"),
    "BatchIOSetUp": ("E", "void **, unsigned"),
    "BatchIOSubmit": ("E", "void *, unsigned, struct gds_request *, unsigned"),
    "BatchIOGetStatus": (
        "E",
        "void *, unsigned, unsigned *, struct gds_event *, struct gds_timeout *",
    ),
    "BatchIOCancel": ("E", "void *"),
    "BatchIODestroy": ("void", "void *"),
    "ReadAsync": ("E", _QUEUED),
    "WriteAsync": ("E", _QUEUED),
    "StreamRegister": ("E", "void *, unsigned"),
    "StreamDeregister": ("E", "void *"),
    "GetStatsL3": ("E", "void *"),
    "SetStatsLevel": ("E", "int"),
    "StatsStart": ("E", ""),
    "StatsStop": ("E", ""),
    "StatsReset": ("E", ""),
}
# What a library can do beyond plain reads and writes, with the call that shows it.
FEATURES = {
    "properties": "DriverGetProperties",
    "batches": "BatchIOGetStatus",
    "streams": "ReadAsync",
    "statistics": "GetStatsL3",
}


@dataclass(frozen=True)
class Flavour:
    name: str  # also the prefix of its calls
    profile: str  # the accelerator profile whose SDK holds it
    files: tuple[str, ...]
    # The first release in which each feature works. Earlier ones may export its calls all the same.
    features: Mapping[str, Version] = field(default_factory=dict)
    symbols: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # best first
    version_numbers: int = 0  # how many GetVersion fills in; 0 if that is not known
    # The last error code with cuFile's meaning. With 0, only "zero is success" is known.
    last_code: int = 0
    variables: str = ""  # the prefix of its compatibility-mode variables
    runtime_codes_before: Version = ()  # until then a read may return a negated runtime error
    largest_registration: int | None = None
    needs_global_runtime: bool = False
    # Its stock pool of bounce buffers for batches: how many there are of each size in KiB.
    bounce_pool: Mapping[int, int] = field(default_factory=dict)
    # The structure in layouts.h of its statistics, by the last release that is known to have it.
    statistics: Mapping[Version, str] = field(default_factory=dict)
    uncounted: tuple[str, ...] = ()  # the calls that it does not count by GPU
    statistics_need_topology_before: Version = ()  # until then, opening crashes without it
    streams_bounce_before: Version = ()
    stream_flags: int = 0  # what StreamRegister demands
    stream_alignment: int = 1  # of the address, size and offset of a call on a stream
    sets_errno: bool = True  # False: a count of -1 is a negated code like any other
    small_batches_before: Version = ()  # until then an entry holds at most one shadow buffer
    cuts_batches_before: Version = ()  # until then only the first entry may hold more

    def statistics_layout(self, version: Version) -> str | None:
        return next((name for last, name in self.statistics.items() if version[:2] <= last), None)

    def compatibility(self, *, allow: bool, force: bool) -> dict[str, str]:
        """The environment for a mode. hipFile ignores 0 and 1, so these are words."""
        return {
            f"{self.variables}_ALLOW_COMPAT_MODE": str(allow).lower(),
            f"{self.variables}_FORCE_COMPAT_MODE": str(force).lower(),
        }


CUFILE = Flavour(
    "cuFile",
    "cuda",
    ("libcufile.so.0",),
    features=dict.fromkeys(FEATURES, ()),
    symbols={"DriverClose": ("cuFileDriverClose_v2", "cuFileDriverClose")},
    version_numbers=1,
    last_code=5049,
    variables="CUFILE",
    bounce_pool={4: 128, 1024: 64, 16384: 32},
    statistics={(1, 18): "gds_statistics", (1, 20): "gds_vector_statistics"},
    uncounted=("batch",),
    statistics_need_topology_before=(1, 17),
    small_batches_before=(1, 15),
    cuts_batches_before=(1, 16),
)
HIPFILE = Flavour(
    "hipFile",
    "hip",
    ("libhipfile.so.0",),
    features={"properties": (0, 3), "streams": (), "batches": (0, 5), "statistics": (0, 5)},
    version_numbers=3,
    last_code=5038,
    variables="HIPFILE",
    runtime_codes_before=(0, 7),
    statistics={(0, 7): "gds_statistics"},
    streams_bounce_before=(0, 5),
)
MUFILE = Flavour(
    "muFile",
    "musa",
    ("libmufile.so",),
    features={"streams": ()},
    largest_registration=16 << 20,
    stream_flags=1,
    stream_alignment=ALIGNMENT,
    sets_errno=False,
)
MCFILE = Flavour(
    "mcFile", "maca", ("libmcfile.so",), features={"streams": ()}, needs_global_runtime=True
)

FLAVOURS = {flavour.profile: flavour for flavour in (CUFILE, HIPFILE, MUFILE, MCFILE)}


def padded(size: int) -> int:
    return size + -size % ALIGNMENT
