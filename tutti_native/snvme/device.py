"""/dev/ssnvmeN: one controller's maps, groups, registers and admin commands."""

import errno
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tutti_native.nvme.status import NvmeError
from tutti_native.snvme import abi, dmabuf
from tutti_native.snvme.abi import DEVICE_PAGE, HOST_PAGE, Ioctl, MapKind
from tutti_native.snvme.bar import Bar0
from tutti_native.snvme.errors import AbiError, SnvmeError
from tutti_native.snvme.formats import require_after_bind
from tutti_native.snvme.group import QueueGroup
from tutti_native.snvme.info import DeviceInfo
from tutti_native.snvme.mapping import Mapping
from tutti_native.snvme.memory import HostBuffer
from tutti_native.snvme.raw import Node
from tutti_native.waiting import wait_until

# What modules answer to GET_DEV_INFO before a controller is up.
_NOT_YET = (errno.EFAULT, errno.ENODEV, errno.ENXIO, errno.EAGAIN, errno.EBUSY, errno.EINTR)


class AdminResult(NamedTuple):
    dw0: int
    dw1: int
    status: int


def _id_of(group: QueueGroup | int) -> int:
    return group if isinstance(group, int) else group.id


class Device(Node):
    """One open file of a controller's node. Closing it releases all that was made through it."""

    completion_limit = math.inf  # seconds; the longest that its user queues wait for a command

    def __init__(self, index: int) -> None:
        super().__init__(f"{abi.NODE_PREFIX}{index}")
        self.index = index

    def info(self) -> DeviceInfo:
        """GET_DEV_INFO, once and unjudged."""
        argument = abi.new("nvm_ioctl_dev")
        self.call(Ioctl.GET_DEV_INFO, argument)
        return DeviceInfo.parse(argument)

    def wait_ready(self, timeout: float = 60) -> DeviceInfo:
        """Wait for the start-up that follows a bind, and refuse an unknown ABI."""
        what = f"{self.path} to report an snvme disk, which takes a plainly formatted namespace 1"
        info = self._await(self._ready, timeout, what)
        if info.abi_version not in abi.PAIRS_PER_GROUP:
            raise AbiError(
                f"{self.path} speaks ABI {info.abi_version}, and tutti-qual speaks 1 and 2. "
                "Load a module of one of those versions."
            )
        return info

    def _await(
        self, probe: Callable[[], DeviceInfo | None], timeout: float, what: str
    ) -> DeviceInfo:
        return wait_until(probe, timeout, what)

    def _ready(self) -> DeviceInfo | None:
        try:
            info = self.info()
        except SnvmeError as error:
            if error.errno in _NOT_YET:
                return None
            raise
        return info if self._is_bound(info) else None

    def _is_bound(self, info: DeviceInfo) -> bool:
        """Some modules answer for a drive that the stock driver holds."""
        return info.disk_name.startswith("snvme")

    def require_plain_format(self, info: DeviceInfo) -> None:
        """Call it before building commands. `info` does not tell of metadata or zones."""
        # A module may name a hidden multipath path, which has no node but names its controller.
        hidden = re.fullmatch(r"snvme\d+c(\d+)n\d+", info.disk_name)
        require_after_bind(self.path, Path(f"/dev/snvme{hidden[1]}" if hidden else info.disk))

    def set_kernel_ioq_cap(self, cap: int) -> None:
        """Limit the kernel's own I/O queues from the next bind on; 0 lifts the limit."""
        self.call(Ioctl.SET_KERNEL_IOQ_CAP, abi.u32(cap), cap)

    def create_group(self) -> QueueGroup:
        return QueueGroup(self)

    def destroy_group(self, group: int) -> None:
        self.call(Ioctl.DESTROY_QUEUE_GROUP, abi.u32(group), group)

    def map_bar0(self, size: int = 8192, *, writable: bool = False) -> Bar0:
        return Bar0(self.fd, size, writable=writable)

    def allocate(self, size: int, *, huge: bool = False) -> Mapping:
        """New host memory as a DATA map. Closing the map frees it."""
        buffer = HostBuffer(size, huge=huge)
        try:
            mapping = self.map_host(buffer.address, -(-size // HOST_PAGE))
        except BaseException:
            buffer.close()
            raise
        mapping.buffer = buffer
        return mapping

    def map_host(
        self, address: int, pages: int, kind: int = MapKind.DATA, group: QueueGroup | int = 0
    ) -> Mapping:
        """Pin 4 KiB pages. Close the map from the thread that made it: some modules need that."""
        return self._map(Ioctl.MAP_HOST_MEMORY, address, pages, kind, group)

    def map_device(
        self, address: int, pages: int, kind: int = MapKind.DATA, group: QueueGroup | int = 0
    ) -> Mapping:
        """Pin 64 KiB pages of GPU memory."""
        return self._map(Ioctl.MAP_DEVICE_MEMORY, address, pages, kind, group)

    def maps_dmabufs(self) -> bool:
        """Whether the module has MAP_DMABUF. The drive need not be bound."""
        # A module without the call reads no argument. That is asked first, because Tutti's
        # answers GET_DEV_INFO from the stock driver's memory while the drive is not bound.
        if self.ioctl(dmabuf.NUMBER, None).errno != errno.EFAULT:
            return False
        try:
            return bool(self.info().capabilities & dmabuf.CAPABILITY)
        except SnvmeError:
            return True  # only a bound drive has capabilities

    def map_dmabuf(
        self,
        fd: int,
        offset: int,
        address: int,
        pages: int,
        kind: int = MapKind.DATA,
        group: QueueGroup | int = 0,
        direct: bool = True,
    ) -> Mapping:
        """Pin 64 KiB pages of a dma-buf, from `offset`. `address` names the map in other calls.

        With `direct`, a page that lies in host memory is an error.
        """
        if address % DEVICE_PAGE:  # it would be rounded down, away from the memory at `offset`
            raise ValueError(f"a dma-buf's map needs a 64 KiB-aligned address, not {address:#x}")
        inner, received = abi.map_request(address, pages, kind, _id_of(group))
        request = dmabuf.request_for(inner, fd, offset)
        result = self.ioctl(dmabuf.NUMBER, request)
        what = f"MAP_DMABUF({pages} pages at offset {offset}) on {self.path}"
        cause = dmabuf.CAUSES.get(result.errno)
        result.check(f"{what} (likely cause: {cause})" if cause else what)
        mapping = self._mapping(what, address, DEVICE_PAGE, received, kind, group)
        mapping.location = dmabuf.location_in(request, pages)
        if direct and mapping.location.host_pages:
            mapping.close()
            raise dmabuf.NotDirectError(
                f"{what} is not direct: {mapping.location.host_pages} of {pages} pages lie in host "
                "memory. A GPU driver puts them there if its BAR is too small, if the kernel "
                "allows no peer-to-peer DMA on this route, or if it cannot pin its own memory. "
                "Run `tutti-qual doctor`."
            )
        return mapping

    def unmap_host(self, address: int) -> None:
        self.call(Ioctl.UNMAP_HOST_MEMORY, abi.u64(address), hex(address))

    def unmap_device(self, address: int) -> None:
        self.call(Ioctl.UNMAP_DEVICE_MEMORY, abi.u64(address), hex(address))

    def _map(
        self, number: Ioctl, address: int, pages: int, kind: int, group: QueueGroup | int
    ) -> Mapping:
        request, received = abi.map_request(address, pages, kind, _id_of(group))
        self.call(number, request, f"{address:#x}, {pages} pages")
        page = HOST_PAGE if number == Ioctl.MAP_HOST_MEMORY else DEVICE_PAGE
        return self._mapping(f"{number.name} on {self.path}", address, page, received, kind, group)

    def _mapping(
        self,
        what: str,
        address: int,
        page: int,
        received: abi.Struct,
        kind: int,
        group: QueueGroup | int,
    ) -> Mapping:
        def unmap() -> None:
            if self.fd >= 0:
                (self.unmap_host if page == HOST_PAGE else self.unmap_device)(address)

        mapping = Mapping(address - address % page, page, tuple(received), unmap)
        if 0 in mapping.bus_addresses:
            # Handing such a page to the drive would aim its DMA at bus address 0.
            mapping.close()
            raise AbiError(
                f"{what} succeeded, but gave no bus address for page "
                f"{mapping.bus_addresses.index(0)} of {len(received)}"
            )
        if isinstance(group, QueueGroup) and kind != MapKind.DATA:
            group.maps.append(mapping)
        return mapping

    def admin(self, command: bytes, *, check: bool = True) -> AdminResult:
        """Send a 64-byte admin command, as `tutti_native.nvme.commands` makes them."""
        if len(command) != 64:
            raise ValueError(f"an admin command has 64 bytes, not {len(command)}")
        argument = abi.new("nvm_ioctl_raw_admin", sqe=command)
        subject = f"opcode {command[0]:#04x}"
        self.call(Ioctl.RAW_ADMIN_CMD, argument, subject)
        if check and argument.nvme_status:
            raise NvmeError(f"admin {subject} on {self.path}", argument.nvme_status)
        return AdminResult(argument.result_dw0, argument.result_dw1, argument.nvme_status)
