"""Kernel messages as events: what kind of trouble each is, and whose."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from tutti_qual.host import log_patterns
from tutti_qual.host.drives import attribute
from tutti_qual.host.log_patterns import KINDS, SMMU, WARNING, Blame, Kind

_ADDRESS = r"\b(?:[0-9a-f]{4,}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]\b"
_DEVICE = rf"{_ADDRESS}|\bs?nvme\d+(?:(?:c\d+)?n\d+)?"
_XID_SLOT = r"Xid \((?:PCI:)?([0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2})"  # it has no function number
_PATH_DRIVERS = r"\[(snvme|nvidia|amdgpu|tutti_)\w*[\] ]"  # as a stack frame names its module
_PLATFORM_DEVICES = Path("/sys/bus/platform/devices")
_HEADER_LINES = 12  # how far below its first line a splat names its process


class Line(NamedTuple):
    level: int
    seconds: float
    text: str

    @classmethod
    def parse(cls, record: bytes) -> "Line":
        """One record of /dev/kmsg."""
        header, _, body = record.decode(errors="replace").partition(";")
        priority, _, microseconds = header.split(",")[:3]
        return cls(int(priority) & 7, int(microseconds) / 1e6, body.partition("\n")[0])

    def __str__(self) -> str:
        return f"[{self.seconds:12.6f}] {self.text}"


class Event(NamedTuple):
    kind: Kind
    line: Line
    device: str  # empty if the message names none
    is_ours: bool

    def __str__(self) -> str:
        return f"{self.kind.name}{f' of {self.device}' if self.device else ''}: {self.line}"


class Interest(NamedTuple):
    """What a test has to do with."""

    names: Callable[[], Collection[str]]  # PCI addresses, controllers and disks
    shared_module: bool = False  # snvme may be serving others
    uses_gpu: bool = False
    any_gpu: bool = False  # the GPU's address is unknown, so it could be any
    subject_of: Callable[[str], str] = lambda _: ""  # of a device; empty is the test's own

    def blames(self, event: Event) -> str:
        """The subject at fault. Trouble that software can cause is the test's own."""
        if not event.kind.is_hardware:
            return ""
        return "gpu" if event.kind.blame is Blame.GPU else self.subject_of(event.device)


def events(lines: Sequence[Line], interest: Interest) -> list[Event]:
    """Every line that tells of trouble. A firmware record's lines become one for each error."""
    interest = interest._replace(names=cache(interest.names))
    found = []
    records: dict[str, list[Line]] = {}
    for index, line in enumerate(lines):
        if "[Hardware" in line.text and (tag := re.search(log_patterns.FIRMWARE_RECORD, line.text)):
            records.setdefault(tag[0], []).append(line)
        elif kind := _kind_of(line):
            found.append(_event(kind, lines[index:], interest))
    for tag_text, record in records.items():
        found += [_event(kind, [line], interest) for kind, line in _sections(tag_text, record)]
    return found


def _kind_of(line: Line) -> Kind | None:
    # Every bind logs a few lines of information. In an emulated guest, trying each pattern on them
    # would cost more than the rest of the watch.
    if line.level > WARNING and line.text.startswith(("nvme ", "snvme")):
        return None
    fitting = (kind for kind in KINDS if line.level <= kind.level)
    return next((kind for kind in fitting if re.search(kind.pattern, line.text)), None)


def _sections(tag: str, record: Sequence[Line]) -> Iterator[tuple[Kind, Line]]:
    text = "; ".join(line.text.partition(tag)[2].strip() for line in record)
    head, *sections = re.split(r"; (?=Error \d+, type: )", text)
    for whole in [f"{head}; {section}" for section in sections] or [head]:
        severity = re.findall(r"(?:event severity|Error \d+, type): (\w+)", whole)[-1:]
        is_mild = severity[0] in ("corrected", "info") if severity else record[0].level >= WARNING
        kind = log_patterns.FIRMWARE_CORRECTED if is_mild else log_patterns.FIRMWARE_UNCORRECTED
        yield kind, record[0]._replace(text=f"{tag} {whole}")


def _event(kind: Kind, lines: Sequence[Line], interest: Interest) -> Event:
    """`lines` begins with the message."""
    devices = _devices(kind, lines)
    if not devices and (behind := _behind_smmu(lines[0].text) if kind is SMMU else None):
        return Event(kind, lines[0], "", interest.any_gpu or bool(behind & {*interest.names()}))
    if not devices:
        return Event(kind, lines[0], "", _is_ours(kind.blame, lines, interest))
    for device in devices:
        for name in interest.names():
            # Either may lack the PCI domain.
            if f":{name}".endswith(f":{device}") or device.endswith(f":{name}"):
                return Event(kind, lines[0], name, True)
    return Event(kind, lines[0], devices[0], interest.any_gpu and kind.blame is Blame.GPU)


def _devices(kind: Kind, lines: Sequence[Line]) -> list[str]:
    text = lines[0].text
    if slot := re.search(_XID_SLOT, text):
        return [f"{slot[1]}.0"]
    if kind is SMMU:
        # From Linux 6.14, the event's four words are followed by a line that names the device.
        text = next((line.text for line in lines[:6] if " client: " in line.text), "")
    devices = re.findall(_DEVICE, text)
    # A root port passes on the errors of everything below it.
    return devices[-1:] if "AER: " in text and " received" in text else devices


def _behind_smmu(text: str) -> set[str]:
    """The devices that the SMMU which logged this translates for. Empty if sysfs does not say."""
    unit = re.search(r"arm-smmu\S* ([\w.-]+): ", text)
    links = (_PLATFORM_DEVICES / unit[1]).glob("iommu/*/devices/*") if unit else ()
    return {link.name for link in links}


def _is_ours(blame: Blame, lines: Sequence[Line], interest: Interest) -> bool:
    if blame is Blame.TASK:
        return _is_our_task(lines, interest)
    if blame is Blame.KERNEL:
        header = " ".join(line.text for line in lines[:_HEADER_LINES])
        return not interest.shared_module or any(
            _is_our_process(pid) for pid in re.findall(r"PID: (\d+)", header)
        )
    if blame is Blame.MODULE:
        return not interest.shared_module and "snvm" in lines[0].text
    return blame is Blame.HOST or (blame is Blame.GPU and interest.uses_gpu)


def _is_our_task(lines: Sequence[Line], interest: Interest) -> bool:
    task = re.search(r"task (.*):(\d+) blocked", lines[0].text)
    if not task or _is_our_process(task[2]):
        return True
    if interest.shared_module:
        return False
    report = takewhile(lambda line: "INFO: task " not in line.text, lines[1:])
    stack = [line.text for line in report if "+0x" in line.text]
    if stack:
        return any(re.search(_PATH_DRIVERS, frame) for frame in stack)
    # With no stack to go by, a Python that has ended may have been the test's child.
    return task[1].startswith("python") and attribute(f"/proc/{task[2]}/comm") != task[1]


def _is_our_process(pid: str) -> bool:
    """Whether this is a thread of this process, or of one that descends from it."""
    while family := re.findall(r"^(?:Tgid|PPid):\s+(\d+)", _status(pid), re.M):
        if family[0] == str(os.getpid()):
            return True
        pid = family[1]
    return False


def _status(pid: str) -> str:
    return attribute(f"/proc/{pid}/status") or ""
