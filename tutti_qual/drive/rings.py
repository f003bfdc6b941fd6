"""The queue depth at which a module's rings are contiguous on the bus."""

from tutti_native.snvme import DEVICE_PAGE, HOST_PAGE, MapKind, NotContiguousError
from tutti_native.snvme.group import SQ_ENTRY
from tutti_qual.drive.node import TargetNode

ONE_PAGE_DEPTH = HOST_PAGE // SQ_ENTRY


def are_scattered(node: TargetNode) -> bool:
    """Behind an IOMMU, a module that maps a page at a time scatters even a huge page."""
    if not (node.bdf.sysfs / "iommu_group").exists():
        return False
    with node.open() as device, device.create_group() as group:
        try:
            group.host_ring(DEVICE_PAGE, MapKind.RING_SQ)
        except NotContiguousError:
            return True
    return False
