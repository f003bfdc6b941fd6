"""Memory that the module has pinned for the drive."""

from collections.abc import Callable

from tutti_native.resource import Resource
from tutti_native.snvme.dmabuf import Location
from tutti_native.snvme.memory import HostBuffer


class Mapping(Resource):
    """One map: `address` in this process, and one bus address per page in `bus_addresses`."""

    def __init__(
        self,
        address: int,
        page_size: int,
        bus_addresses: tuple[int, ...],
        unmap: Callable[[], None],
    ) -> None:
        self.address, self.page_size, self.bus_addresses = address, page_size, bus_addresses
        self.size = page_size * len(bus_addresses)
        self.buffer: HostBuffer | None = None  # memory that is freed with the map
        self.location: Location | None = None  # of a dma-buf's pages
        self._unmap: Callable[[], None] | None = unmap

    @property
    def contiguous(self) -> bool:
        first = self.bus_addresses[0]
        return self.bus_addresses == tuple(range(first, first + self.size, self.page_size))

    @property
    def view(self) -> memoryview:
        """The bytes of a map made by `Device.allocate`."""
        if self.buffer is None:
            raise ValueError("this map does not own its memory; use the buffer that was mapped")
        return self.buffer.view

    def forget(self) -> None:
        """Note that the module has already released the map, so `close` sends nothing."""
        self._unmap = None

    def close(self) -> None:
        unmap, self._unmap = self._unmap, None
        try:
            if unmap:
                unmap()
        finally:
            if self.buffer:
                self.buffer.close()
