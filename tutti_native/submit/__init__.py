"""GPU-initiated NVMe: device threads write commands, ring doorbells and poll for completions."""

from tutti_native.submit.batch import Batch, Extent, Opcode, Request, Result
from tutti_native.submit.contents import Contents, WrongData
from tutti_native.submit.errors import CommandTimeout, RequestRefused, StrayCompletion
from tutti_native.submit.kernels import precompile_host
from tutti_native.submit.peer import PeerDrive
from tutti_native.submit.queues import Queues
from tutti_native.submit.resident import Resident
from tutti_native.submit.soft import SoftDrive
from tutti_native.submit.volume import IoBuffer, Volume

__all__ = [
    "Batch",
    "CommandTimeout",
    "Contents",
    "Extent",
    "IoBuffer",
    "Opcode",
    "PeerDrive",
    "Queues",
    "Request",
    "RequestRefused",
    "Resident",
    "Result",
    "SoftDrive",
    "StrayCompletion",
    "Volume",
    "WrongData",
    "precompile_host",
]
