"""What a test is about to do with a host, which decides what the doctor and the watch look at."""

from collections.abc import Callable
from typing import NamedTuple

from tutti_native.errors import SetupError


class Activity(NamedTuple):
    drive: bool = False  # it addresses the target
    stock: bool = False  # through the kernel's own driver
    every_drive: bool = False  # and the host's other scratch drives too
    gpu: int | None = None
    gds: bool = False
    # A test of the set-up itself stands for all that the host's hardware will be used for.
    in_full: bool = False
    every_gpu: bool = False  # it uses the host's other GPUs too


class NoHistoryError(SetupError):
    """Nothing can tell whether the path has had errors since boot."""


class GpuPlace(NamedTuple):
    profile: str
    address: str | None  # a GPU with no known address could be any
    trouble: str = ""  # why its runtime cannot use it


# From an index to the GPU, or to None where the host has no such GPU.
FindGpu = Callable[[int], GpuPlace | None]
