"""Asking a controller about itself, and counting the errors of the drive and its link."""

from pathlib import Path

from tutti_native.errors import DATA_CORRUPTION, HOST_SETUP, QualError
from tutti_native.nvme.admin import Controller as Controller
from tutti_native.pci import Bdf
from tutti_qual.host.drives import describe
from tutti_qual.host.links import aer_totals


class MediaError(QualError):
    category = DATA_CORRUPTION
    waivable = False
    blames = ("drive",)


class LinkError(QualError):
    category = HOST_SETUP
    waivable = False


def controller_of(bdf: Bdf) -> Controller | None:
    node = describe(bdf).controller_node
    return Controller(node) if node and node.exists() else None


def aer_counts(function: Path) -> dict[str, int]:
    """The AER counters of a PCI function and of the bridges above it, where the kernel has them."""
    return {
        f"{severity} errors at {device.name}": count
        for device in (function, *function.parents)
        for severity, count in aer_totals(device).items()
    }


class ErrorWatch:
    """Raises when a drive or its link has counted new errors. Runs watch links with PathWatch."""

    def __init__(self, bdf: Bdf, function: Path, media_errors: int) -> None:
        self._bdf, self._function, self._media_errors = bdf, function, media_errors
        self._aer = aer_counts(function)

    def check_link(self) -> None:
        if not self._aer:
            return
        before, self._aer = self._aer, aer_counts(self._function)
        grown = {name: count - before.get(name, 0) for name, count in self._aer.items()}
        if new := [f"{count} {name}" for name, count in grown.items() if count > 0]:
            raise LinkError(
                f"PCIe AER counted {', '.join(new)} while {self._bdf} was tested. "
                "Reseat the drive, and check its cable, riser and link speed."
            )

    def check_media(self, now: int) -> None:
        before, self._media_errors = self._media_errors, now
        if now > before:
            raise MediaError(
                f"the media error count of {self._bdf} rose from {before} to {now} during the "
                "destructive tests. Replace the drive."
            )
