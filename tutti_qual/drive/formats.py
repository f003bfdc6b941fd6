"""Refuses a drive whose namespaces an access cannot serve, and says how to change them."""

from pathlib import Path

from tutti_native.nvme.admin import Controller
from tutti_native.nvme.formats import Format, formats_of, snvme_obstacle, stock_obstacle
from tutti_native.nvme.status import NvmeError
from tutti_native.pci import Bdf
from tutti_qual.drive import guard
from tutti_qual.drive.guard import RefusalError
from tutti_qual.host import usage
from tutti_qual.host.drives import STOCK_DRIVER, describe
from tutti_qual.inventory.model import Target


def require_readable(bdf: Bdf) -> None:
    """Names a format for which the nvme driver offers no blocks."""
    drive = describe(bdf)
    if drive.driver != STOCK_DRIVER or drive.state != "live" or not drive.controller_node:
        return
    try:
        formats = formats_of(Controller(drive.controller_node))
    except (OSError, NvmeError):  # the caller meets the same trouble, and words it
        return
    sizes = {disk.nsid: disk.size_bytes for disk in drive.namespaces}
    for each in formats:
        if obstacle := each.unreadable(sizes.get(each.nsid), drive.controller_node):
            raise RefusalError(bdf, str(obstacle)) from None


class Namespaces:
    """A drive's namespaces as the guard left them. Making one runs the guard."""

    def __init__(self, target: Target, allowed: bool) -> None:
        try:
            guard.check(target, allowed)
        except RefusalError as error:
            # A sign of use comes first: nobody should be told to format a drive that has a user.
            if error.uses and all(use.kind == usage.UNKNOWN for use in error.uses):
                require_readable(target.bdf)
            raise
        self._bdf, self._node = target.bdf, describe(target.bdf).controller_node or Path()
        self._formats = formats_of(Controller(self._node))

    @property
    def tested(self) -> Format:
        """The lowest-numbered one. With none, `require` refuses the drive."""
        return self._formats[0] if self._formats else Format(0)

    def require(self, *, stock: bool) -> None:
        """That the stock driver, or else snvme, can serve the tests."""
        in_stocks_way = stock_obstacle(self._formats, self._node)
        if obstacle := in_stocks_way if stock else snvme_obstacle(self._formats, self._node):
            instead = "" if in_stocks_way else " Or qualify it as it is, with --via stock."
            raise RefusalError(self._bdf, f"{obstacle}{instead}")
