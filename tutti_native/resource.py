"""The base of everything that must be given back."""

import os
from abc import ABC, abstractmethod
from typing import TypeVar

R = TypeVar("R", bound="Resource")


class Resource(ABC):
    """A context manager that calls `close`. Closing twice does nothing."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self: R) -> R:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class DmaBuf(Resource):
    """An open dma-buf, in which the memory that was exported starts at `offset`."""

    def __init__(self, fd: int, offset: int) -> None:
        self.fd, self.offset = fd, offset

    def close(self) -> None:
        fd, self.fd = self.fd, -1
        if fd >= 0:
            os.close(fd)
