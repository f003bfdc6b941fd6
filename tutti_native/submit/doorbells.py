"""Putting pages of a drive's BAR0 within an accelerator's reach."""

import os
from pathlib import Path

from tutti_native.accel import Accelerator, AccelError, Buffer
from tutti_native.errors import SetupError
from tutti_native.nvme.identify import Capabilities, Register
from tutti_native.resource import Resource
from tutti_native.snvme import HOST_PAGE
from tutti_native.snvme.bar import Bar0
from tutti_native.snvme.memory import round_up

_NOT_PERMITTED, _ALREADY_REGISTERED = 800, 712  # in CUDA
# Only AMD's own build of the driver states a version.
_AMDGPU_VERSION = Path("/sys/module/amdgpu/version")


def why_refused(accel: Accelerator, error: AccelError) -> str:
    """Why a runtime would not register I/O memory, as far as its answer and this host tell."""
    vendor = accel.vendor.name
    if vendor == "hip" and not _AMDGPU_VERSION.exists():
        return (
            "The kernel's own amdgpu registers only ordinary memory, not a BAR. "
            "Try AMD's build of the driver (amdgpu-dkms)."
        )
    if vendor == "cuda" and error.code == _NOT_PERMITTED:
        return (
            "NVIDIA's driver maps a BAR only for a process with CAP_SYS_ADMIN. Run with that, or "
            'load the driver with NVreg_RegistryDwords="PeerMappingOverride=1".'
        )
    if vendor == "cuda" and error.code == _ALREADY_REGISTERED:
        return "This process has registered those pages already. Close what holds them."
    if error.code == accel.runtime.constants["ErrorNotSupported"]:
        return "This GPU or its driver cannot map another device's registers, even for root."
    hint = "" if os.geteuid() == 0 else " It may also need root."
    return f"The GPU's driver refused the range. Look for its reason in the kernel log.{hint}"


def register_pages(accel: Accelerator, bar: Bar0, start: int, end: int, name: str) -> Buffer:
    """The pages of BAR0 from `start`, which begins one, up to the byte before `end`."""
    try:
        return accel.register(bar.at(start), round_up(end, HOST_PAGE) - start, io=True)
    except AccelError as error:
        what = "doorbells" if start else "registers"
        raise SetupError(
            f"{accel} cannot reach the {what} of {name}: {error}. {why_refused(accel, error)}"
        ) from None


class Doorbells(Resource):
    """Only their own pages, so that no stray store can reach the controller's other registers."""

    def __init__(self, accel: Accelerator, bar: Bar0, last_qid: int, name: str) -> None:
        last = Capabilities.parse(bar.read64(Register.CAP)).doorbells(last_qid)[1]
        self._pages = register_pages(accel, bar, Register.DOORBELLS, min(last + 4, bar.size), name)

    def at(self, offset: int) -> Buffer:
        """The doorbell at this offset of BAR0."""
        return self._pages.part(offset - Register.DOORBELLS, 4)

    def close(self) -> None:
        self._pages.close()
