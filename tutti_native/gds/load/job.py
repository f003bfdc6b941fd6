"""What a load is to do."""

from dataclasses import dataclass

from tutti_native.errors import QualError
from tutti_native.gds._gds import lib
from tutti_native.gds.flavours import ALIGNMENT
from tutti_native.gds.kinds import CALL_FEATURES, Kind
from tutti_native.nvme.metrics import MIB

# Through the GDS library; through pinned memory and a copy; to host memory only.
MODES = ("direct", "staged", "cpu")
CALLS = tuple(CALL_FEATURES)
_RANGES = {
    "size": (ALIGNMENT, 1024 * MIB),
    "threads": (1, 1024),
    "write_percent": (0, 100),
    "depth": (1, lib.TL_SLOTS),
}


class JobError(QualError, ValueError):
    """A job that cannot run as it was asked."""


@dataclass(frozen=True)
class Job:
    mode: str
    size: int = MIB  # of one transfer
    threads: int = 4
    random: bool = False
    write_percent: int = 0
    call: str = "plain"  # without the library, a batch is the kernel's asynchronous I/O
    depth: int = 1  # the transfers that a thread submits together
    verify: bool = False
    registered: bool = True  # whether the library is told of the buffers
    node: int | None = None  # by default the GPU's NUMA node, or without one the drive's

    def __post_init__(self) -> None:
        for value, choices in ((self.mode, MODES), (self.call, CALLS)):
            if value not in choices:
                raise JobError(f"{value!r} is none of {', '.join(choices)}.")
        for name, (least, most) in _RANGES.items():
            if not least <= (value := getattr(self, name)) <= most:
                words = name.replace("_", " ")
                raise JobError(f"the {words} must be from {least} to {most}, not {value}.")
        if self.size % ALIGNMENT:
            raise JobError(f"the size must be a multiple of 4 KiB, not {self.size} bytes.")
        if self.call == "plain" and self.depth > 1:
            raise JobError("plain calls have a depth of 1. Ask for batch or stream calls.")
        if self.mode != "direct" and (self.call == "stream" or not self.registered):
            raise JobError("only the direct mode has stream calls and unregistered buffers.")

    @property
    def kinds(self) -> list[Kind]:
        """Of the library's transfers, in the direct mode."""
        shares = {False: 100 - self.write_percent, True: self.write_percent}
        return [Kind(self.call, writes, self.registered) for writes in shares if shares[writes]]

    def __str__(self) -> str:
        """`staged.randread.64k.t8.batch16.verified`."""
        verb = {0: "read", 100: "write"}.get(self.write_percent, f"mix{self.write_percent}")
        parts = (
            self.mode,
            ("rand" if self.random else "seq") + verb,
            f"{self.size >> 10}k.t{self.threads}",
            self.call != "plain" and f"{self.call}{self.depth}",
            not self.registered and "unregistered",
            self.verify and "verified",
        )
        return ".".join(part for part in parts if part)
