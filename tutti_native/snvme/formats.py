"""Refuses a drive that user queues cannot serve, since a module may not refuse it by itself."""

from collections.abc import Sequence
from pathlib import Path

from tutti_native.errors import SetupError
from tutti_native.nvme.admin import Controller
from tutti_native.nvme.formats import Format, formats_of, snvme_obstacle
from tutti_native.pci import Bdf


class FormatError(SetupError):
    """No command was sent to the namespace."""


def require_before_bind(bdf: Bdf) -> None:
    """Only a drive that the nvme driver has can be asked."""
    for entry in bdf.sysfs.glob("nvme/nvme*"):
        node = Path("/dev", entry.name)
        _require(bdf, formats_of(Controller(node)), node)


def require_after_bind(name: object, node: Path) -> None:
    """`node` takes the bound controller's admin commands."""
    _require(name, [Format.ask(Controller(node), 1)], "/dev/nvmeX")


def _require(name: object, formats: Sequence[Format], stock_node: Path | str) -> None:
    if obstacle := snvme_obstacle(formats, stock_node):
        raise FormatError(f"refusing {name}: {obstacle}")
