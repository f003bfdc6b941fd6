"""The ways in which a host is built or set up otherwise than its like."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from tutti_qual.reports.model import Difference
from tutti_qual.reports.parts import DRIVE, GPU, Part, Parts
from tutti_qual.reports.text import counted

KIND = "configuration"
# Only these are compared. Serials, names, paths and counters differ on every host.
_OF_A_HOST = (
    *("kernel", "os", "module", "product", "bios", "cpu model", "cpu microcode", "cpu threads"),
    *("memory", "numa nodes", "gpu kernel driver", "gpu runtime", "gpu driver", "gpu gds library"),
)
_SETTING, _BOOT_OPTION, _BOOT_OPTIONS = "setting ", "boot option ", "boot options"
_OF_A_MODEL = ("firmware",)
_OF_A_MODEL_OR_SLOT = (
    *("pcie link", "capacity", "block size", "write cache", "scheduler", "stock engine"),
    *("bar size", "binding", "iommu", "gds path"),
)
_OF_A_SLOT = ("numa node", "pcie uplink", "distance to a GPU", "acs")
_UNSET = "not set"
_FOLDER = re.compile(r"(?<![^ (])/[^,()]*/")  # a library or a module may lie under a user's home
_MEMORY_NOISE = 0.015  # what the firmware reserves varies; a module too few is at least twice this

Found = Iterator[tuple[str, Difference]]  # with the host's name


class _Vote(NamedTuple):
    host: str
    device: str | None
    value: str


def departures(hosts: Sequence[Parts]) -> Found:
    """Of hosts that are alike."""
    facts = {parts.host.name: _facts(parts) for parts in hosts}
    _level_memory([*facts.values()])
    for name in dict.fromkeys(name for own in facts.values() for name in own):
        votes = [
            _Vote(host, None, own.get(name, _UNSET))
            for host, own in facts.items()
            if name in own or (name.startswith(_BOOT_OPTION) and "boot" in own)
        ]
        yield from _outvoted(name.removeprefix(_SETTING), votes, "host")
    for kind in (DRIVE, GPU):
        placed = [parts for parts in hosts if parts.surveyed(kind) is not None]
        members = placed or [parts for parts in hosts if parts.of(kind)]
        yield from _counts(kind, members, is_whole=bool(placed))
        yield from _models(kind, members)
        yield from _of_devices(kind, hosts)


def _facts(parts: Parts) -> dict[str, str]:
    recorded = dict(parts.host.environment)
    gpus = parts.of(GPU)
    for name in ("kernel driver", "runtime", "driver", "gds library"):
        if values := {_FOLDER.sub("", gpu.facts[name]) for gpu in gpus if name in gpu.facts}:
            recorded[f"gpu {name}"] = ", ".join(sorted(values))
    facts = {k: x for k, x in recorded.items() if k in _OF_A_HOST or k.startswith(_SETTING)}
    if words := [each for each in facts.get("module", "").split(", ") if each]:
        parameters = (word.partition("=") for word in words if re.match(r"\w+=", word))
        facts |= {f"module parameter {name}": value for name, _, value in parameters}
        facts["module"] = ", ".join(x for x in words if not re.match(r"\w+=|/", x))
    if _BOOT_OPTIONS in recorded:
        options = defaultdict(list)
        for word in recorded[_BOOT_OPTIONS].removeprefix("none").split():
            name, _, value = word.partition("=")
            options[_BOOT_OPTION + name.replace("-", "_")].append(value or "set")
        facts |= {"boot": "", **{name: " ".join(values) for name, values in options.items()}}
    return facts


def _level_memory(hosts: Sequence[dict[str, str]]) -> None:
    """Sizes that are nearly the same become the largest of them."""
    known = (own for own in hosts if re.fullmatch(r"\d+(\.\d+)? GiB", own.get("memory", "")))
    level, text = math.inf, ""
    for own in sorted(known, key=lambda own: -float(own["memory"].split()[0])):
        if (size := float(own["memory"].split()[0])) < level * (1 - _MEMORY_NOISE):
            level, text = size, own["memory"]
        own["memory"] = text


def _outvoted(name: str, votes: Sequence[_Vote], noun: str) -> Found:
    """Where no value is the commonest, nobody can be called usual, and all are named."""
    tally = Counter(vote.value for vote in votes)
    most = max(tally.values(), default=0)
    leaders = sorted(value for value, number in tally.items() if number == most)
    like = len(votes) - 1
    for host, device, value in votes if len(tally) > 1 else ():
        if leaders == [value]:
            continue
        usual = leaders[leaders[0] == value]
        text = f"{_subject(name, device)} is {value}, but {usual} on {most} of "
        text += counted(like, f"like {noun}") + ", so no value is the usual one" * (
            len(leaders) > 1
        )
        yield host, Difference(KIND, name, device, value, usual, like, text + ".")


def _subject(name: str, device: str | None) -> str:
    return f"The {name} of {device}" if device else f"The {name}"


def _counts(kind: str, hosts: Sequence[Parts], is_whole: bool) -> Found:
    slots = {parts.host.name: tuple(part.slot for part in parts.of(kind)) for parts in hosts}
    usual, agreed = (Counter(slots.values()).most_common(1) or [((), 0)])[0]
    has_usual = agreed > len(hosts) / 2
    name = f"number of {kind}s" + " tested" * (not is_whole)
    votes = [_Vote(host, None, str(len(own))) for host, own in slots.items()]
    for host, found in _outvoted(name, votes, "host"):
        lacking = sorted({*usual} - {*slots[host]})
        if has_usual and lacking and {*slots[host]} < {*usual} and is_whole:
            found = found._replace(text=f"{found.text[:-1]}: none is at {', '.join(lacking)}.")
        yield host, found
    for host, own in slots.items() if has_usual and is_whole else ():
        if own != usual and len(own) == len(usual):
            here, there = (", ".join(sorted({*a} - {*b})) for a, b in ((own, usual), (usual, own)))
            text = f"It has a {kind} at {here}, where {agreed} like hosts have one at {there}."
            like = len(hosts) - 1
            yield host, Difference(KIND, f"{kind} addresses", None, here, there, like, text)


def _models(kind: str, hosts: Sequence[Parts]) -> Found:
    """By the host's whole set, since a boot drive is of another model on every host."""
    sets = {parts: tuple(sorted(x.model for x in parts.of(kind) if x.model)) for parts in hosts}
    ranked = Counter(sorted(filter(None, sets.values()), key=len, reverse=True)).most_common(2)
    for parts, own in sets.items() if len(ranked) > 1 else ():
        usual, agreed = ranked[ranked[0][0] == own]
        lacking, surplus = Counter(usual) - Counter(own), Counter(own) - Counter(usual)
        for part in parts.of(kind) if lacking and agreed == ranked[0][1] else ():
            if part.model in surplus:
                name, meant, like = f"{kind} model", " or ".join(lacking), len(hosts) - 1
                text = f"{_subject(name, part.label)} is {part.model}, but {meant} on {agreed} of "
                text += f"{counted(like, 'like host')}."
                found = Difference(KIND, name, part.label, part.model, meant, like, text)
                yield parts.host.name, found


def _of_devices(kind: str, hosts: Sequence[Parts]) -> Found:
    models: dict[str, list[tuple[str, Part]]] = defaultdict(list)
    for parts in hosts:
        for part in parts.of(kind):
            models[part.model].append((parts.host.name, part))
    everyone = [device for devices in models.values() for device in devices]
    for fact in (*_OF_A_MODEL, *_OF_A_MODEL_OR_SLOT, *_OF_A_SLOT):
        for devices in [everyone] if fact in _OF_A_SLOT else (x for m, x in models.items() if m):
            slots: dict[str, list[_Vote]] = defaultdict(list)
            for host, part in devices:
                if value := _reading(part, fact):
                    slots[part.slot].append(_Vote(host, part.label, value))
            votes = [*slots.values()]
            # A VM's drives are all of one model, and are made unlike each other on purpose.
            by_slot_alone = fact in _OF_A_SLOT or hosts[0].host.virtual
            shared = [] if fact in _OF_A_MODEL else [each for each in votes if len(each) > 1]
            pooled = [] if by_slot_alone and fact not in _OF_A_MODEL else [*chain(*votes)]
            yield from _among(f"{kind} {fact}", shared, pooled, kind)


def _reading(part: Part, fact: str) -> str:
    if fact != "gds path":
        return part.facts.get(fact, "")
    # There is one for each folder. After the verdict comes the evidence, which always differs.
    verdicts = {text.partition(":")[0] for key, text in part.facts.items() if key.startswith(fact)}
    return ", ".join(sorted(verdicts))


def _among(name: str, shared: Sequence[list[_Vote]], pooled: list[_Vote], noun: str) -> Found:
    """A slot that several hosts have says what is usual for it. Any other goes by the model."""
    by_model = {(host, x.device): x for host, x in _outvoted(name, pooled, noun)}
    is_settled = set()
    for votes in shared:
        tally = [number for _, number in Counter(x.value for x in votes).most_common(2)]
        if not pooled or len(tally) == 1 or tally[0] > tally[1]:
            is_settled |= {vote[:2] for vote in votes}
            yield from _outvoted(name, votes, noun)
    yield from ((key[0], found) for key, found in by_model.items() if key not in is_settled)
