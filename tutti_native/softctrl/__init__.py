"""A strict NVMe controller on CPU threads, so that a submitter can be qualified with no SSD."""

from tutti_native.softctrl.controller import (
    DOORBELL_STRIDE,
    DOORBELLS_SIZE,
    MAP_PAGE,
    Copier,
    Counters,
    Faults,
    Incident,
    ProtocolError,
    SoftController,
)
from tutti_native.softctrl.watch import RingWatch

__all__ = [
    "DOORBELLS_SIZE",
    "DOORBELL_STRIDE",
    "MAP_PAGE",
    "Copier",
    "Counters",
    "Faults",
    "Incident",
    "ProtocolError",
    "RingWatch",
    "SoftController",
]
