"""How a controller's I/O queues are split between the kernel and user space."""

import os

from tutti_native.pci import Bdf
from tutti_qual.drive.health import controller_of
from tutti_qual.host.drives import STOCK_DRIVER, attribute
from tutti_qual.site import Site


def grant_of(bdf: Bdf) -> int:
    """The queue pairs that snvme can have: it asks for one per possible CPU."""
    spans = (attribute("/sys/devices/system/cpu/possible") or "0").split(",")
    cpus = sum(int(span.split("-")[-1]) - int(span.split("-")[0]) + 1 for span in spans)
    controller = controller_of(bdf) if bdf.driver() == STOCK_DRIVER else None
    return min(cpus, controller.granted_queues()) if controller else cpus


def derive_cap(grant: int, site: Site) -> int:
    """The kernel gets a queue per running CPU, but never more than half of the grant."""
    if site.kernel_ioq_cap is not None:
        return site.kernel_ioq_cap
    return max(1, min(grant // 2, os.cpu_count() or 1))
