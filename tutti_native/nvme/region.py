"""Memory as the engine sees it: where the CPU finds it, and where the drive does."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from tutti_native.nvme._nvme import ffi

PAGE = 4096  # the controller's memory page size


class Region(Protocol):
    """Page-aligned memory. `tutti_native.snvme.Mapping` is one."""

    @property
    def address(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def page_size(self) -> int: ...
    @property
    def bus_addresses(self) -> Sequence[int]: ...


class PlainRegion(NamedTuple):
    address: int
    size: int
    page_size: int
    bus_addresses: Sequence[int]

    @classmethod
    def identity(cls, address: int, size: int) -> "PlainRegion":
        """For a software controller, whose bus addresses are this process's own."""
        return cls(address, size, PAGE, range(address, address + size, PAGE))


def view(region: Region, offset: int = 0, length: int | None = None) -> memoryview:
    """Part of a region that the CPU can reach."""
    length = region.size - offset if length is None else length
    if not 0 <= offset <= offset + length <= region.size:
        raise ValueError(f"{length} bytes at {offset} do not fit a region of {region.size}")
    return memoryview(ffi.buffer(ffi.cast("char *", region.address + offset), length))


class NativeRegion:
    """A `struct tq_region`, with the array that it points to kept alive."""

    def __init__(self, region: Region) -> None:
        page_size, pages = region.page_size, list(region.bus_addresses)
        if page_size <= 0 or page_size % PAGE or region.size > page_size * len(pages):
            raise ValueError(
                f"{len(pages)} bus addresses of {page_size}-byte pages do not describe "
                f"{region.size} bytes in whole {PAGE}-byte pages"
            )
        self._bus = ffi.new("uint64_t[]", pages)
        self.struct: Any = ffi.new(
            "struct tq_region *", (region.address, region.size, page_size, self._bus)
        )
