"""A host's drives and GPUs, read back from the facts that a run recorded, and its like."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tutti_qual.reports.model import HostRecord, Measurement
from tutti_qual.reports.text import counted

DRIVE, GPU = "drive", "GPU"
_ADDRESS = r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"
_OF_A_PART = re.compile(rf"(gpu )?({_ADDRESS}|(?<=gpu )\d+)(?: (.+))?")
_GPU_IN_NAME = re.compile(r"(?<![^.])gpu(\d+)(?![^.])")
_DRIVE_IN_NAME = re.compile(rf"(?<![^.]){_ADDRESS}(?![^.])")
_JOINT = re.compile(r"\.(together|striped|objects|shared)\.|^matrix\.")
_LEAST_DELIVERY = 3


@dataclass
class Part:
    kind: str
    slot: str  # its address, or a GPU's index where the address is unknown
    label: str
    facts: dict[str, str] = field(default_factory=dict)

    @property
    def model(self) -> str:
        return self.facts.get("model", "")


class Source(NamedTuple):
    """The devices that a figure speaks for."""

    model: str  # `MODEL`, `4 x MODEL` or `MODEL with GPU MODEL`; empty if one is unknown
    drive: str | None
    gpu: str | None
    slot: tuple[str | None, str | None]

    @property
    def device(self) -> str | None:
        return " with ".join(filter(None, [self.drive, self.gpu])) or None


@functools.cache
def general_name(name: str) -> str:
    """With `gpuN` for a GPU's index, and `driveN` for a drive's address."""
    return _DRIVE_IN_NAME.sub("driveN", _GPU_IN_NAME.sub("gpuN", name, 1), 1)


def example_name(general: str) -> str:
    return general.replace("gpuN", "gpu0").replace("driveN", "0000:01:00.0")


@functools.cache
def _devices_in(name: str, target: str | None) -> tuple[str | None, str | None, bool]:
    """A figure's drive and GPU, and whether it is the total of all the drives."""
    gpu, drive = _GPU_IN_NAME.search(name), _DRIVE_IN_NAME.search(name)
    if drive or (gpu and name.startswith("matrix.")):  # whichever drive its test is filed under
        return drive[0] if drive else None, gpu[1] if gpu else None, False
    return target, gpu[1] if gpu else None, bool(_JOINT.search(name))


class Parts:
    def __init__(self, host: HostRecord) -> None:
        self.host = host
        self._parts: dict[tuple[str, str], Part] = {}
        self._by_index: dict[str, Part] = {}
        self._sources: dict[tuple[str | None, str | None, bool], Source] = {}
        matches = ((_OF_A_PART.fullmatch(key), text) for key, text in host.environment.items())
        for found, text in matches:
            if found and text != "unknown":
                part = self._find(bool(found[1]), found[2])
                if found[3]:
                    part.facts[found[3]] = " ".join(text.split())
                else:
                    part.facts["name"] = text.rpartition(" (")[0] or text
        for part in self._by_index.values():  # older runs have only the runtime's name for it
            if "name" in part.facts:
                part.facts.setdefault("model", part.facts["name"])

    def _find(self, is_gpu: bool, place: str) -> Part:
        if not place.isdigit():
            kind, label = (GPU, f"GPU {place}") if is_gpu else (DRIVE, place)
            return self._parts.setdefault((kind, place), Part(kind, place, label))
        if place not in self._by_index:
            address = re.search(_ADDRESS, self.host.environment.get(f"gpu {place}", ""))
            slot = address[0] if address else place
            part = self._by_index[place] = self._parts.setdefault((GPU, slot), Part(GPU, slot, ""))
            part.label = f"GPU {place}"
        return self._by_index[place]

    def surveyed(self, kind: str) -> list[str] | None:
        """The addresses of all that the host has. Older runs know only what they tested."""
        listed = self.host.environment.get(f"{kind.lower()} addresses")
        return None if listed is None else re.findall(_ADDRESS, listed)

    def of(self, kind: str) -> list[Part]:
        if slots := self.surveyed(kind):
            return [self._find(kind == GPU, slot) for slot in slots]
        known = (part for part in self._parts.values() if part.kind == kind and part.model)
        # A sandbox may have a GPU that its sysfs does not show.
        return [] if slots == [] and kind == DRIVE else sorted(known, key=lambda part: part.slot)

    def main_model(self, kind: str) -> str | None:
        models = Counter(sorted(part.model for part in self.of(kind) if part.model))
        return max(
            models, key=models.__getitem__, default="" if self.surveyed(kind) == [] else None
        )

    def source(self, figure: Measurement) -> Source:
        key = _devices_in(figure.name, figure.target)
        if key not in self._sources:
            self._sources[key] = self._source(*key)
        return self._sources[key]

    def _source(self, target: str | None, index: str | None, is_joint: bool) -> Source:
        gpu = self._find(True, index) if index else None
        models = [self._find(False, target).model] if target else []
        if is_joint and target:  # it is filed under one drive, and is the total of all
            drives = {drive for _, drive in self.host.results if drive} or {target}
            drives = drives.intersection(self.host.hardware.scratch) or drives
            each = Counter(sorted(self._find(False, drive).model for drive in drives))
            models, target = [" + ".join(f"{n} x {model}" for model, n in each.items())], None
            models = [""] if "" in each else models
        models += [gpu.model] if gpu else []
        models = models or [self.host.environment.get("product", "host")]
        return Source(
            " with ".join(models) * all(models),
            target,
            gpu.label if gpu else None,
            (target, gpu.slot if gpu else None),
        )


class _Build(NamedTuple):
    """What tells one delivery from another. None is unknown."""

    virtual: bool
    product: str | None
    cpu: str | None
    gpu: str | None
    drive: str | None

    def departures(self, other: "_Build") -> list[str]:
        pairs = zip(self._fields, self, other, strict=True)
        return [name for name, a, b in pairs if None not in (a, b) and a != b]


def like_hosts(hosts: Iterable[HostRecord]) -> dict[str, list[Parts]]:
    """Groups of hosts, by a name for each.

    No count, version or setting decides a host's group, and one other model does not either,
    or the host that is odd would be compared with nobody.
    """
    builds: dict[_Build, list[Parts]] = defaultdict(list)
    for parts in map(Parts, hosts):
        facts, models = parts.host.environment, map(parts.main_model, (GPU, DRIVE))
        build = _Build(parts.host.virtual, facts.get("product"), facts.get("cpu model"), *models)
        builds[build].append(parts)
    groups: dict[_Build, list[Parts]] = {}
    # A host that was never reached agrees with every build, and must not join them all into one.
    for build in sorted(builds, key=lambda x: (x.count(None), -len(builds[x]), str(x))):
        near = (x for x in groups if _joins(build, x, len(builds[build]), len(builds[x])))
        head = min(near, key=lambda x: len(build.departures(x)), default=build)
        groups.setdefault(head, []).extend(builds[build])
    return {_title(build, members): members for build, members in groups.items()}


def _joins(build: _Build, head: _Build, size: int, head_size: int) -> bool:
    departures = build.departures(head)
    if "virtual" in departures or len(departures) > 1:
        return False
    is_delivery = size >= max(_LEAST_DELIVERY, head_size / 4) and head_size >= _LEAST_DELIVERY
    return departures in ([], ["drive"]) or not is_delivery


def _title(build: _Build, members: list[Parts]) -> str:
    hosts = counted(len(members), "VM" if build.virtual else "host")
    return f"{hosts} like {members[0].host.name}"
