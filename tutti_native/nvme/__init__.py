"""NVMe itself: commands, statuses, data patterns and the queue engine. It knows no driver."""

from tutti_native.nvme import commands, pattern
from tutti_native.nvme.blockio import BlockIo, Transfer
from tutti_native.nvme.commands import Opcode
from tutti_native.nvme.pair import Completion, QueueError, QueuePair
from tutti_native.nvme.pattern import CorruptionError, Damage
from tutti_native.nvme.region import PlainRegion, Region
from tutti_native.nvme.status import NvmeError

__all__ = [
    "BlockIo",
    "Completion",
    "CorruptionError",
    "Damage",
    "NvmeError",
    "Opcode",
    "PlainRegion",
    "QueueError",
    "QueuePair",
    "Region",
    "Transfer",
    "commands",
    "pattern",
]
