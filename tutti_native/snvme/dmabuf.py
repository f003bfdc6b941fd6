"""MAP_DMABUF, which our module adds to the ABI. Its header is snvme_dmabuf.h."""

import errno
import struct
from typing import NamedTuple

from tutti_native.errors import HOST_SETUP, QualError
from tutti_native.pci import Bdf
from tutti_native.snvme import abi
from tutti_native.snvme._snvme import ffi

CAPABILITY = 1 << 16
# A struct nvm_ioctl_map, the fd, flags and offset; then the answer.
_REQUEST, _ANSWER = struct.Struct("<40siIQ"), struct.Struct("<Q4i")
NUMBER = abi.number(abi.IN | abi.OUT, abi.DEVICE_TYPE, 0x40, _REQUEST.size + _ANSWER.size)
CAUSES = {
    errno.ERANGE: "a 64 KiB page of the buffer is in pieces on the bus",
    errno.ENODEV: "the exporter has taken the memory back",
    errno.ENOMEM: "the GPU's BAR may have no room left",
    errno.EINVAL: "a bad range or file, or the kernel allows no peer-to-peer DMA on this route",
    errno.EOPNOTSUPP: "the exporter lends its memory to no other PCI device",
}


class NotDirectError(QualError):
    """Memory that should be a device's is the host's, so every transfer would go through RAM."""

    category = HOST_SETUP


class Location(NamedTuple):
    """Where the module found a map's pages."""

    host_pages: int  # those in no PCI function's BAR
    provider: Bdf | None  # the function that has the others


def request_for(map_request: abi.Struct, fd: int, offset: int, flags: int = 0) -> abi.Struct:
    """The argument, around one from `abi.map_request`. Nothing is checked."""
    data = _REQUEST.pack(abi.bytes_of(map_request), fd, flags, offset)
    return ffi.new("char[]", data + bytes(_ANSWER.size))


def location_in(request: abi.Struct, pages: int) -> Location:
    host_pages, *provider = _ANSWER.unpack_from(abi.bytes_of(request), _REQUEST.size)
    return Location(host_pages, Bdf(*provider) if host_pages < pages else None)
