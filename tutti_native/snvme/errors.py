"""What goes wrong between user space and snvme."""

import errno
import os

from tutti_native.errors import ABI_MISMATCH, QualError, SetupError


class SnvmeError(QualError, OSError):
    """A call failed with `errno`."""

    def __init__(self, what: str, code: int) -> None:
        super().__init__(code, os.strerror(code))
        self.what, self.code = what, code

    def __str__(self) -> str:
        return f"{self.what} failed: {errno.errorcode.get(self.code, self.code)} ({self.strerror})"

    def __reduce__(self) -> tuple[type["SnvmeError"], tuple[str, int]]:
        return type(self), (self.what, self.code)


class AbiError(QualError):
    """The module gave an answer that the ABI does not allow."""

    category = ABI_MISMATCH


class NotContiguousError(SetupError):
    """Memory for a ring is not one run of bus addresses."""
