"""The standard's health logs, decoded. Each page keeps the bytes that it came from."""

import struct
from typing import Any, NamedTuple, TypeVar

from tutti_native.nvme.identify import ErrorEntry, SmartLog, parse_error_log
from tutti_native.nvme.status import describe

ZERO_CELSIUS = 273
DATA_UNIT = 512_000  # bytes, whatever the block size
_ABORTS = {1: "a command", 2: "a reset", 3: "a namespace's removal", 4: "a format", 9: "a sanitize"}
_Page = TypeVar("_Page", bound="Page")


class Number:
    """A little-endian field of a page."""

    def __init__(self, offset: int, size: int) -> None:
        self.offset, self.size = offset, size

    def __get__(self, page: "Page", _: object = None) -> int:
        return int.from_bytes(page.raw[self.offset : self.offset + self.size], "little")


class Page:
    SIZE = 512
    raw: bytes

    @classmethod
    def of(cls: type[_Page], data: bytes) -> _Page:
        if len(data) < cls.SIZE:
            raise ValueError(f"{len(data)} bytes are too few to hold a page of {cls.SIZE}")
        page = cls._blank(data)
        page.raw = bytes(data)
        return page

    @classmethod
    def _blank(cls: type[_Page], data: bytes) -> _Page:
        return cls()

    def decoded(self) -> dict[str, Any]:
        """Every field, as JSON can hold it."""
        members = vars(type(self)).items()
        names = [name for name, member in members if isinstance(member, Number | property)]
        return {name: _plain(getattr(self, name)) for name in names}


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(each) for each in value]
    return value._asdict() if isinstance(value, tuple) and hasattr(value, "_asdict") else value


class Abilities(Page):
    """What Identify Controller says of the logs and of heat. A limit of 0 K is not given."""

    SIZE = 4096
    attributes = Number(96, 4)
    optional_commands = Number(256, 2)
    firmware_updates = Number(260, 1)
    last_error_entry = Number(262, 1)
    warning_kelvin = Number(266, 2)
    critical_kelvin = Number(268, 2)

    @property
    def has_self_test(self) -> bool:
        return bool(self.optional_commands & 1 << 4)

    @property
    def has_uuid_list(self) -> bool:
        return bool(self.attributes & 1 << 9)

    @property
    def firmware_slots(self) -> int:
        return self.firmware_updates >> 1 & 7


class Smart(SmartLog, Page):
    """Log 02h. As a tuple it is a `SmartLog`."""

    spare_threshold = Number(4, 1)
    data_units_read = Number(32, 16)
    data_units_written = Number(48, 16)  # of DATA_UNIT, rounded up. 0: the drive does not count
    host_reads = Number(64, 16)
    host_writes = Number(80, 16)
    busy_minutes = Number(96, 16)
    power_cycles = Number(112, 16)
    power_on_hours = Number(128, 16)
    warning_minutes = Number(192, 4)  # spent at or above the warning temperature
    critical_minutes = Number(196, 4)
    light_throttles = Number(216, 4)
    heavy_throttles = Number(220, 4)
    light_throttle_seconds = Number(224, 4)
    heavy_throttle_seconds = Number(228, 4)

    @classmethod
    def _blank(cls, data: bytes) -> "Smart":
        return cls(*SmartLog.parse(data))

    @property
    def celsius(self) -> int | None:
        return self.kelvin - ZERO_CELSIUS if self.kelvin else None

    @property
    def sensor_kelvins(self) -> list[int]:
        """0 stands for a sensor that is not fitted."""
        return list(struct.unpack_from("<8H", self.raw, 200))

    def _replace(self, **changes: int) -> "Smart":
        changed = super()._replace(**changes)
        changed.raw = self.raw
        return changed

    def decoded(self) -> dict[str, Any]:
        return self._asdict() | super().decoded()


class ErrorLog(Page):
    """Log 01h."""

    SIZE = 64

    @property
    def entries(self) -> list[ErrorEntry]:
        return parse_error_log(self.raw)


class FirmwareSlots(Page):
    """Log 03h. Slots count from 1."""

    @property
    def active(self) -> int:
        return self.raw[0] & 7

    @property
    def after_reset(self) -> int:
        """0 where no other slot is waiting."""
        return self.raw[0] >> 4 & 7

    @property
    def revisions(self) -> list[str]:
        fields = (self.raw[8 * slot : 8 * slot + 8] for slot in range(1, 8))
        return [field.decode("ascii", "replace").strip(" \0") for field in fields]

    def revision(self, slot: int) -> str:
        return self.revisions[slot - 1] if slot else ""

    def __str__(self) -> str:
        roles = {self.after_reset: " (next)", self.active: " (active)"}
        slots = enumerate(self.revisions, 1)
        return ", ".join(f"{n}: {text}{roles.get(n, '')}" for n, text in slots if text) or "empty"


class SelfTestResult(NamedTuple):
    code: int  # 1 is the short test, 2 the extended one
    result: int
    segment: int
    power_on_hours: int
    nsid: int | None
    lba: int | None
    status: int | None

    @property
    def failed(self) -> bool:
        return self.result in (5, 6, 7)

    @property
    def outcome(self) -> str:
        if not self.failed:
            cause = _ABORTS.get(self.result, "an unknown cause")
            return f"was aborted by {cause}" if self.result else "passed"
        segment = f" in segment {self.segment}" * (self.result == 7)
        block = f" at block {self.lba}" * (self.lba is not None)
        return f"failed{segment}{block}" + (f": {describe(self.status)}" if self.status else "")


class SelfTestLog(Page):
    """Log 06h."""

    SIZE, MOST_RESULTS = 564, 20
    _ENTRY, _UNUSED = struct.Struct("<BBBxQIQBB2x"), 0xF

    @property
    def running(self) -> int:
        """The code of the test in progress, or 0."""
        return self.raw[0] & 0xF

    @property
    def percent_done(self) -> int:
        return self.raw[1] & 0x7F

    @property
    def results(self) -> list[SelfTestResult]:
        """Newest first."""
        entries = self._ENTRY.iter_unpack(self.raw[4 : self.SIZE])
        return [
            SelfTestResult(
                outcome >> 4,
                outcome & 0xF,
                segment,
                hours,
                nsid if valid & 1 else None,
                lba if valid & 2 else None,
                (kind & 7) << 8 | code if valid & 12 == 12 else None,
            )
            for outcome, segment, valid, hours, nsid, lba, kind, code in entries
            if outcome & 0xF != self._UNUSED
        ]
