"""The snvme ABI, versions 1 and 2: a typed API, over `abi` and `raw` which can send anything."""

from tutti_native.snvme import abi, raw
from tutti_native.snvme.abi import DEVICE_PAGE, HOST_PAGE, Capability, Ioctl, MapKind
from tutti_native.snvme.bar import Bar0
from tutti_native.snvme.control import Control
from tutti_native.snvme.device import AdminResult, Device
from tutti_native.snvme.errors import AbiError, NotContiguousError, SnvmeError
from tutti_native.snvme.formats import FormatError
from tutti_native.snvme.group import QueueGroup, UserQueue
from tutti_native.snvme.info import DeviceInfo
from tutti_native.snvme.mapping import Mapping
from tutti_native.snvme.memory import HUGE_PAGE, HostBuffer
from tutti_native.snvme.queues import UserQueues
from tutti_native.snvme.raw import Result

__all__ = [
    "DEVICE_PAGE",
    "HOST_PAGE",
    "HUGE_PAGE",
    "AbiError",
    "AdminResult",
    "Bar0",
    "Capability",
    "Control",
    "Device",
    "DeviceInfo",
    "FormatError",
    "HostBuffer",
    "Ioctl",
    "MapKind",
    "Mapping",
    "NotContiguousError",
    "QueueGroup",
    "Result",
    "SnvmeError",
    "UserQueue",
    "UserQueues",
    "abi",
    "raw",
]
