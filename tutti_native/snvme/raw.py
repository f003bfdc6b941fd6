"""The lowest level: any ioctl with any argument, and exactly what came back.

Every call releases the GIL.
"""

import errno
import os
from typing import NamedTuple

from tutti_native.resource import Resource
from tutti_native.snvme._snvme import lib
from tutti_native.snvme.abi import Ioctl, Struct, address_of
from tutti_native.snvme.errors import AbiError, SnvmeError


class Result(NamedTuple):
    value: int  # what ioctl(2) returned: -1, 0 or, from some modules, above 0
    errno: int  # 0 unless `value` is -1

    @property
    def ok(self) -> bool:
        return self.value == 0

    def __str__(self) -> str:
        """`0`, `EINVAL` or `+0x4101`."""
        if self.errno:
            return errno.errorcode.get(self.errno, f"errno {self.errno}")
        return f"{self.value:+#x}" if self.value else "0"

    def check(self, what: str) -> None:
        """Raise unless the call returned 0."""
        if self.errno:
            raise SnvmeError(what, self.errno)
        if self.value:
            raise AbiError(f"{what} returned {self}; the ABI allows only 0, or -1 with an errno")


def ioctl(fd: int, number: int, argument: Struct | int | None = None) -> Result:
    """`argument` is a structure from `abi`, a bare address, or None for a null pointer."""
    value = lib.tq_ioctl(fd, number, 0 if argument is None else address_of(argument))
    return Result(-1, -value) if value < 0 else Result(value, 0)


def mmap(length: int, prot: int, flags: int, fd: int = -1, offset: int = 0, at: int = 0) -> int:
    """mmap(2), without the size checks of Python's own. Returns the address."""
    address: int = lib.tq_mmap(at, length, prot, flags, fd, offset)
    _check(address, f"mmap of {length} bytes")
    return address


def munmap(address: int, length: int) -> None:
    _check(lib.tq_munmap(address, length), f"munmap of {address:#x}")


def mprotect(address: int, length: int, prot: int) -> None:
    _check(lib.tq_mprotect(address, length, prot), f"mprotect of {address:#x}")


def _check(value: int, what: str) -> None:
    if value < 0:
        raise SnvmeError(what, -value)


class Node(Resource):
    """An open character device."""

    def __init__(self, path: str) -> None:
        self.path = path
        try:
            self.fd = os.open(path, os.O_RDWR)
        except OSError as error:
            raise SnvmeError(f"opening {path}", error.errno or errno.EIO) from None

    def fileno(self) -> int:
        return self.fd

    def ioctl(self, number: int, argument: Struct | int | None = None) -> Result:
        """Send anything; never raises for what the module answers."""
        return ioctl(self.fd, number, argument)

    def call(self, number: Ioctl, argument: Struct, subject: object = "") -> None:
        """Send a request that should succeed."""
        result = self.ioctl(number, argument)
        if not result.ok:
            result.check(f"{number.name}({subject}) on {self.path}")

    def close(self) -> None:
        fd, self.fd = self.fd, -1
        if fd >= 0:
            os.close(fd)
