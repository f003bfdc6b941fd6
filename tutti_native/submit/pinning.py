"""Pinning an accelerator's memory for a drive, in whichever way the host offers."""

from pathlib import Path

from tutti_native.accel import Accelerator, Buffer
from tutti_native.accel.dmabuf import export
from tutti_native.snvme import DEVICE_PAGE, Device, MapKind, Mapping, QueueGroup

_BACKEND = Path("/sys/module/snvme/parameters/peer_backend")


def _has_backend(accel: Accelerator) -> bool:
    """Only our module names its backend. Any other is taken to be built for this host's GPU."""
    if not _BACKEND.exists():
        return accel.vendor.snvme_backend
    return _BACKEND.read_text().strip() == accel.vendor.kernel_driver


class Pinner:
    """Uses the GPU driver's own calls, as Tutti does, if the module has a backend for them.

    Otherwise it uses a dma-buf, if the module and the runtime both can. `dmabuf` overrules that.
    """

    def __init__(self, accel: Accelerator, device: Device, dmabuf: bool | None = None) -> None:
        self._accel, self._device = accel, device
        if dmabuf is None:
            dmabuf = (
                bool(accel.vendor.dmabuf_export)
                and not _has_backend(accel)
                and device.maps_dmabufs()
            )
        self.dmabuf = dmabuf

    def __str__(self) -> str:
        return "a dma-buf" if self.dmabuf else "the GPU driver's peer-memory calls"

    def pin(self, memory: Buffer, kind: int = MapKind.DATA, group: QueueGroup | int = 0) -> Mapping:
        """`memory` is whole, aligned 64 KiB pages."""
        what = (memory.address, memory.size // DEVICE_PAGE, kind, group)
        if not self.dmabuf:
            return self._device.map_device(*what)
        with export(self._accel, memory) as exported:  # the map keeps its own reference
            return self._device.map_dmabuf(exported.fd, exported.offset, *what)
