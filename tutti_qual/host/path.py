"""The watch on a path: drives, GPUs and every bridge above them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tutti_native.errors import HOST_SETUP, QualError, SetupError
from tutti_native.resource import Resource
from tutti_qual.host import links
from tutti_qual.host.fabric import Function
from tutti_qual.host.gpu_health import RULES, GpuHealth, Rule, open_health
from tutti_qual.host.log_events import Event
from tutti_qual.host.machine import Machine

_CURE = "Check that device's seating, cable, riser, power and cooling."


class PathError(QualError):
    category = HOST_SETUP
    waivable = False

    def __init__(
        self, faults: Iterable[str], when: str = "during this test", blames: Iterable[str] = ()
    ) -> None:
        self.blames = tuple(blames)
        super().__init__("\n".join([f"the path showed errors {when}:", *faults, _CURE]))


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    blames: set[str] = field(default_factory=set)  # the subjects that the faults are about


class _Sign(NamedTuple):
    """Something that has happened to a device."""

    device: str
    text: str
    corrected: int = 0  # link errors, which are judged as a rate
    is_note: bool = False


class PathWatch(Resource):
    """Each `look` tells what has happened since the one before, or since the device was added."""

    def __init__(self, machine: Machine | None = None) -> None:
        self._machine = machine or Machine()
        self._devices: set[str] = set()
        self.functions: dict[str, links.FunctionWatch] = {}
        self.gpus: dict[str, tuple[GpuHealth, dict[str, int]]] = {}  # with the last readings
        self._notes: list[str] = []
        self._subjects: dict[str, str] = {}
        self._moved = self._corrected = 0  # at all looks so far

    @property
    def addresses(self) -> set[str]:
        return self._devices | self.functions.keys()

    def subject_of(self, device: str) -> str:
        """Whose trouble a device's is. What a drive and a GPU share is the set-up's."""
        return self._subjects.get(device, "drive" if device else "setup")

    def add(self, address: str, gpu_profile: str | None = None) -> None:
        """Watch a device and the bridges above it. With a profile, its health as a GPU too."""
        folder = self._machine / f"sys/bus/pci/devices/{address}"
        if address not in self._devices:
            self._devices.add(address)
            if folder.exists():
                self._add_chain(Function(folder.resolve()))
            else:
                self._notes.append(f"the link of {address} is not watched: sysfs does not show it")
        if gpu_profile and address not in self.gpus:
            self._subjects[address] = "gpu"
            try:
                health = open_health(gpu_profile, address, folder)
            except SetupError as error:
                self._notes.append(f"the health of GPU {address} is not watched: {error}")
            else:
                known = {k: n for k, n in health.read().items() if RULES[k] is not Rule.STATE}
                self.gpus[address] = health, known

    def _add_chain(self, device: Function) -> None:
        ends, subject = device.link_ends, "drive" if device.is_drive else "gpu"
        for function in links.chain_of(device):
            if self._subjects.setdefault(str(function), subject) != subject:
                self._subjects[str(function)] = "setup"
            if str(function) not in self.functions:
                self.functions[str(function)] = links.FunctionWatch(
                    function, function in ends, True
                )
            self.functions[str(function)].may_idle &= not device.is_drive
        if not device.is_emulated and (why := links.blind_spot(device)):
            self._notes.append(f"PCIe errors of {device} may go unseen: {why}")

    def look(self, moved_bytes: int, logged: Iterable[Event] = ()) -> Findings:
        """`logged` holds the corrected errors that the kernel logged for the path meanwhile."""
        found = Findings(notes=self._notes)
        self._notes = []
        # One error may be both logged and counted, so each witness is judged alone.
        signs = [*_in_log(list(logged)), *self._on_links()]
        signs += [sign for address in self.gpus for sign in self._on_gpu(address)]
        allowed = self._allowance(moved_bytes, max((x.corrected for x in signs), default=0))
        for device, text, corrected, is_note in signs:
            if corrected:
                text += f", while {moved_bytes / 1e9:.3g} GB moved, for which PCIe allows {allowed}"
            if is_note or 0 < corrected <= allowed:
                found.notes.append(text)
            else:
                found.faults.append(text)
                found.blames.add(self.subject_of(device))
        return found

    def _allowance(self, moved_bytes: int, corrected: int) -> int:
        """A lone error may fall in any test, so it is held against all that has moved."""
        self._moved += moved_bytes
        spare = links.tolerated(self._moved) > self._corrected
        self._corrected += corrected
        return max(links.tolerated(moved_bytes), int(spare))

    def _on_links(self) -> Iterator[_Sign]:
        for address, watch in self.functions.items():
            yield from (_Sign(address, change) for change in watch.changes())
            for severity, count in watch.new_errors().items():
                text = f"AER counted {count} {severity} errors at {address}"
                yield _Sign(address, text, count if severity == links.CORRECTED else 0)

    def _on_gpu(self, address: str) -> Iterator[_Sign]:
        health, known = self.gpus[address]
        source = f"{health.source} reports for GPU {address}"
        for xid in dict.fromkeys(health.new_xids()):
            yield _Sign(address, f"{source}: Xid {xid}")
        for name, now in health.read().items():
            rule = RULES[name]
            before, known[name] = known.get(name, 0 if rule is Rule.STATE else now), now
            if now > before:
                rise = "" if rule is Rule.STATE else f" rose from {before} to {now}"
                corrected = now - before if rule is Rule.LINK else 0
                yield _Sign(address, f"{source}: {name}{rise}", corrected, rule is Rule.NOTE)

    def history(self) -> Findings:
        """What the counters hold from before, back to the boot or to the loading of the driver."""
        found = Findings()
        for address, watch in self.functions.items():
            for severity, count in watch.totals.items():
                if count:
                    kept = found.notes if severity == links.CORRECTED else found.faults
                    kept.append(
                        f"AER has counted {count} {severity} errors at {address} since boot"
                    )
        for address, (health, known) in self.gpus.items():
            if count := known.get("uncorrected ECC errors", 0):
                text = f"{count} uncorrected ECC errors since its driver was loaded"
                found.faults.append(f"{health.source} reports for GPU {address}: {text}")
        return found

    def readings(self) -> Mapping[str, str]:
        """What was last read of each device, for the report."""
        facts = {f"path {address}": str(watch) for address, watch in self.functions.items()}
        for address, (health, known) in self.gpus.items():
            parts = [f"{name}: {value}" for name, value in known.items()] or ["no counters"]
            parts += ["Xids are watched"] if health.hears_xids else []
            facts[f"path {address} {health.source}"] = "; ".join(parts)
        return facts

    def close(self) -> None:
        while self.gpus:
            self.gpus.popitem()[1][0].close()


def _in_log(events: list[Event]) -> Iterator[_Sign]:
    counts: Counter[str] = Counter()
    for event in events:
        counts[event.device] += event.kind.corrected or 0
    for device, lines in counts.items():
        own = (event for event in events if event.device == device)
        first, count = max(own, key=lambda event: event.kind.corrected or 0), max(lines, 1)
        text = f"the kernel logged {count} corrected errors of {device} ({first.line})"
        yield _Sign(device, text, count)
