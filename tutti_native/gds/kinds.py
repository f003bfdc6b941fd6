"""The kinds of transfer. A library chooses the path anew for each, so each needs its own proof."""

from enum import Enum
from typing import NamedTuple

# Above any size under which a library prefers the POSIX path, and within muFile's limit.
PROBE_MIB = 8
# The ways to call a library, with the feature that each needs.
CALL_FEATURES = {"plain": "", "batch": "batches", "stream": "streams"}


class Verdict(Enum):
    DIRECT = "direct"
    BOUNCED = "bounced"
    MIXED = "mixed"  # of a measured run: some of its bytes took each path
    UNPROVEN = "unproven"


class Kind(NamedTuple):
    call: str = "plain"
    writes: bool = False
    registered: bool = True

    @property
    def verb(self) -> str:
        return "write" if self.writes else "read"

    @property
    def mib(self) -> int:
        """What a probe moves. A batch is smaller, since cuFile may pin 16 MiB for each entry."""
        return 1 if self.call == "batch" else PROBE_MIB

    def __str__(self) -> str:
        return f"{'' if self.registered else 'unregistered '}{self.call} {self.verb}"


KINDS = tuple(
    Kind(call, writes, registered)
    for call in CALL_FEATURES
    for registered in (True, False)
    for writes in (False, True)
)
