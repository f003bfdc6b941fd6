"""PCI function addresses."""

import re
from dataclasses import dataclass
from pathlib import Path

from tutti_native.errors import QualError

_ADDRESS = re.compile(r"(?:([0-9a-f]{1,8}):)?([0-9a-f]{1,2}):([0-9a-f]{1,2})\.([0-7])")


class AddressError(QualError, ValueError):
    """Text that is not a PCI address."""


@dataclass(frozen=True, order=True)
class Bdf:
    """A PCI function. `str()` gives the kernel's spelling."""

    domain: int
    bus: int
    slot: int
    function: int

    @classmethod
    def parse(cls, text: str) -> "Bdf":
        """Accept the short and long forms, in either case, with a domain of up to 8 digits."""
        match = _ADDRESS.fullmatch(text.strip().lower())
        if not match or int(match[3], 16) > 0x1F or int(match[1] or "0", 16) > 0x7FFFFFFF:
            raise AddressError(
                f"{text!r} is not a PCI address. Write it like 0000:08:00.0; "
                "`tutti-qual discover` lists this host's drives."
            )
        return cls(*(int(part or "0", 16) for part in match.groups()))

    def __str__(self) -> str:
        return f"{self.domain:04x}:{self.bus:02x}:{self.slot:02x}.{self.function}"

    @property
    def sysfs(self) -> Path:
        return Path("/sys/bus/pci/devices") / str(self)

    def driver(self) -> str | None:
        """The name of the driver that holds this function now."""
        try:
            return (self.sysfs / "driver").readlink().name
        except FileNotFoundError:
            return None
