"""What a check is given, and what it returns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

from tutti_qual.host.fabric import Fabric, Function
from tutti_qual.host.machine import Machine
from tutti_qual.inventory.model import Host


class Status(Enum):
    """Worst first."""

    PROBLEM = "problem"
    WARNING = "warning"
    UNKNOWN = "unknown"
    OK = "ok"


@dataclass(frozen=True)
class Finding:
    status: Status
    text: str
    cure: str = ""
    subject: str = ""  # the device or file, where a check covers several

    def __str__(self) -> str:
        return f"{self.status.value}: {self.text}." + (f" Cure: {self.cure}." if self.cure else "")


def ok(text: str, subject: object = "") -> Finding:
    return Finding(Status.OK, text, "", str(subject))


def unknown(text: str, cure: str, subject: object = "") -> Finding:
    return Finding(Status.UNKNOWN, text, cure, str(subject))


def warning(text: str, cure: str, subject: object = "") -> Finding:
    return Finding(Status.WARNING, text, cure, str(subject))


def problem(text: str, cure: str, subject: object = "") -> Finding:
    return Finding(Status.PROBLEM, text, cure, str(subject))


def silent(device: Function) -> Finding:
    return problem(
        f"{device} no longer answers: its configuration space reads as all ones",
        "look for the cause in `dmesg`, check its power, cooling and seating, and restart the host",
        device,
    )


@dataclass(frozen=True)
class Scope:
    """The machine to examine, and what is to run on it."""

    host: Host  # with no targets, every drive is examined
    kernel_ioq_cap: int | None = None
    machine: Machine = field(default_factory=Machine)

    @cached_property
    def fabric(self) -> Fabric:
        return Fabric.scan(self.machine)

    @cached_property
    def drives(self) -> tuple[Function, ...]:
        wanted = {target.bdf for target in self.host.targets}
        return tuple(drive for drive in self.fabric.drives if not wanted or drive.bdf in wanted)


Check = Callable[[Scope], Iterable[Finding]]
