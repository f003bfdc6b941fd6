"""Ways to spoil data behind a check's back."""

import mmap
import os
from collections.abc import Callable
from typing import Any

from tutti_native.direct import DirectFile
from tutti_native.snvme import DeviceInfo


def flip_byte(info: DeviceInfo, lba: int, byte: int) -> None:
    """Change one bit on the medium."""
    size = info.block_size
    with DirectFile(info.disk, size, os.O_RDWR) as disk, mmap.mmap(-1, size) as block:
        block[:] = disk.read(lba, 1)
        block[byte] ^= 0x10
        os.pwrite(disk.fd, block, lba * size)


def after(owner: object, method: str, action: Callable[[Any], object]) -> None:
    """Call `action` with the method's first argument each time that the method has returned."""
    original = getattr(owner, method)

    def wrapper(first: Any, *rest: Any, **options: Any) -> Any:
        result = original(first, *rest, **options)
        action(first)
        return result

    setattr(owner, method, wrapper)
