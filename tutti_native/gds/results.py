"""What the libraries' return values mean."""

import errno
import os
from enum import Enum

from tutti_native.errors import QualError
from tutti_native.gds.flavours import Flavour, Version

FIRST_CODE = 5001
GPU_DRIVER_ERROR = 5011
INTERNAL_ERROR = 5030
CODES = {
    5001: "the driver is not initialised",
    5002: "a property is invalid",
    5003: "a property is out of range",
    5004: "the storage driver's version does not match",
    5005: "the storage driver's version cannot be read",
    5006: "the driver is closing",
    5007: "this platform is not supported",
    5008: "this file is not supported",
    5009: "this GPU is not supported",
    5010: "the storage driver failed",
    5011: "the GPU driver failed",
    5012: "the device pointer is invalid",
    5013: "the memory is of the wrong type",
    5014: "the range exceeds the allocation",
    5015: "the pointer belongs to another context",
    5016: "the range exceeds the limit on pinned memory",
    5017: "the range exceeds the registered buffer",
    5018: "this type of file is not supported",
    5019: "the file's open flags are not supported",
    5020: "the file was not opened with O_DIRECT",
    5022: "an argument is invalid",
    5023: "the buffer is already registered",
    5024: "the buffer is not registered",
    5025: "permission was denied",
    5026: "the driver is already open",
    5027: "the file is not registered",
    5028: "the file is already registered",
    5029: "the GPU was not found",
    5030: "the library failed internally, or refused",
    5031: "no new file descriptor could be had",
    5033: "the driver could not be set up",
    5034: "the configuration disables this file",
    5035: "the batch could not be submitted",
    5036: "GPU memory could not be pinned",
    5037: "the batch is full",
    5038: "stream calls are not supported",
    5039: "setting up the batch failed internally",
    5040: "submitting the batch failed internally",
    5041: "polling the batch failed internally",
    5042: "cancelling the batch failed internally",
    5043: "the library ran out of memory",
    5044: "the I/O failed",
    5045: "registering the buffer failed internally",
    5046: "a hash table operation failed",
    5047: "the context is invalid",
    5048: "nvidia-fs failed internally",
    5049: "the batch needs compatibility mode, which is off",
}


class Cause(Enum):
    ERRNO = "errno"
    LIBRARY = "library code"
    GPU = "GPU error"
    SHORT = "short count"
    UNDOCUMENTED = "undocumented result"


class GdsError(QualError):
    """A call failed. `code` is the errno, the library's or GPU's code, or the count."""

    def __init__(self, what: str, cause: Cause, code: int, text: str) -> None:
        super().__init__(f"{what} failed with {cause.value} {code}: {text}")
        self.cause, self.code = cause, code


def errno_error(what: str, number: int) -> GdsError:
    text = f"{errno.errorcode.get(number, '?')}, {os.strerror(number)}"
    return GdsError(what, Cause.ERRNO, number, text if number else "errno was not set")


def code_error(flavour: Flavour, what: str, code: int, driver_code: int = 0) -> GdsError:
    known = code <= flavour.last_code and code in CODES
    if known and code == GPU_DRIVER_ERROR and driver_code:
        return GdsError(what, Cause.GPU, driver_code, f"{CODES[code]} ({code})")
    text = CODES[code] if known else f"look it up in {flavour.name}'s header"
    return GdsError(what, Cause.LIBRARY, code, text)


def result_error(
    flavour: Flavour, version: Version, what: str, result: int, number: int | None
) -> GdsError:
    """The meaning of a negative count. `number` is errno; a queued transfer has none."""
    may_be_runtimes = number is not None and version < flavour.runtime_codes_before
    # With errno left alone, -1 may be the runtime's first error.
    is_errno = result == -1 and flavour.sets_errno and (number or not may_be_runtimes)
    if number is not None and is_errno:
        # cuFile may leave a code of its own in errno.
        is_own = number >= FIRST_CODE
        return code_error(flavour, what, number) if is_own else errno_error(what, number)
    if -result >= FIRST_CODE or not flavour.last_code:
        return code_error(flavour, what, -result)
    if may_be_runtimes:
        return GdsError(what, Cause.GPU, -result, "an error of the GPU's runtime")
    guess = f"; as an errno, {errno.errorcode[-result]}" if -result in errno.errorcode else ""
    return GdsError(what, Cause.UNDOCUMENTED, result, f"no count and no library code{guess}")


def require_count(what: str, moved: int, wanted: int) -> None:
    if moved != wanted:
        cause = Cause.SHORT if moved < wanted else Cause.UNDOCUMENTED
        raise GdsError(what, cause, moved, f"{wanted} bytes were due")
