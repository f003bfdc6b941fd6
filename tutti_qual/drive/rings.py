"""The queue depth at which a module's rings are contiguous on the bus."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tutti_native.snvme import (
    DEVICE_PAGE,
    HOST_PAGE,
    Device,
    HostBuffer,
    MapKind,
    NotContiguousError,
)
from tutti_native.snvme.group import SQ_ENTRY
from tutti_qual.drive.node import TargetNode

ONE_PAGE_DEPTH = HOST_PAGE // SQ_ENTRY
# Together more than the 34 lists of 128 addresses that Linux keeps for a CPU to reuse.
_MAPS, _PAGES = 10, 512


@contextmanager
def unused_addresses(device: Device) -> Iterator[None]:
    """Hold the bus addresses of single pages that the IOMMU layer would otherwise hand out again.

    It gives new ones in falling order, and freed ones last first. So after an unmap, pages that
    are mapped one at a time can look like one rising run.
    """
    with HostBuffer(_PAGES * HOST_PAGE) as memory, ExitStack() as maps:
        for _ in range(_MAPS):
            maps.enter_context(device.map_host(memory.address, _PAGES))
        yield


def are_scattered(node: TargetNode) -> bool:
    """Behind an IOMMU, a module that maps a page at a time scatters even a huge page."""
    if not (node.bdf.sysfs / "iommu_group").exists():
        return False
    with node.open() as device, device.create_group() as group, unused_addresses(device):
        try:
            group.host_ring(DEVICE_PAGE, MapKind.RING_SQ)
        except NotContiguousError:
            return True
    return False
