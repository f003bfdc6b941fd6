"""The base of everything that must be given back."""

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
