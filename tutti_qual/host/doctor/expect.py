"""Holds what a host is made of against its bill of materials, the inventory's `expect`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from tutti_native.errors import SetupError
from tutti_qual.host.doctor.finding import Finding, Scope, ok, problem
from tutti_qual.host.makeup import Makeup, Part, read_makeup
from tutti_qual.inventory.model import Expect, Models

_NOUNS = {"drive": "drive", "gpu": "GPU", "bios": "BIOS"}
_CURE = "have it put right, or correct `expect` in the inventory"

Readings = dict[str, str | None]  # by the device's address; the host's own stand under ""


def readings(makeup: Makeup, key: str) -> Readings:
    """What the host has for a key of `expect`."""
    kind, _, attribute = key.partition("_")
    if key in ("kernel", "bios"):
        return {"": getattr(makeup, key)}
    parts: Sequence[Part] = makeup.drives if kind.startswith("drive") else makeup.gpus
    return {part.address: getattr(part, attribute or "model") for part in parts}


def bill_of_materials(scope: Scope) -> Iterator[Finding]:
    if not scope.host.expect:
        return
    vendor = next((gpu.vendor for gpu in scope.host.gpus), None)
    try:
        fabric = scope.fabric
    except SetupError as error:  # as a mere unknown, it would let any host pass
        cure = "run on the host itself, or remove `expect` from the inventory"
        yield problem(f"it cannot be checked: {str(error).rstrip('.')}", cure)
    else:
        yield from judge(scope.host.expect, read_makeup(scope.machine, fabric, vendor))


def judge(expect: Expect, makeup: Makeup) -> Iterator[Finding]:
    """A finding for each key that is given, with the key as its subject."""
    for key, wanted in vars(expect).items():
        if wanted is None:
            continue
        found = readings(makeup, key)
        if difference := _difference(key, wanted, found):
            yield problem(difference, _CURE, key)
        else:
            seen = len(found) if isinstance(wanted, int) else _tally(found)
            yield ok(f"as expected: {seen}", key)


def _difference(key: str, wanted: int | Models, found: Readings) -> str:
    if isinstance(wanted, int):
        noun = _name(key.removesuffix("s")) + "s" * (wanted != 1)
        where = f": {_with_places(found)}" * bool(found)
        return f"expected {wanted} {noun}, and found {len(found)}{where}" * (len(found) != wanted)
    accepted = (wanted,) if isinstance(wanted, str) else tuple(wanted)
    lead = f"expected {_name(key)} {' or '.join(accepted)}, and found"
    matched = {place: _first_match(accepted, value) for place, value in found.items()}
    if odd := {place: found[place] for place, pattern in matched.items() if pattern is None}:
        return f"{lead} {_with_places(odd)}"
    if isinstance(wanted, Mapping):
        counts = Counter(matched.values())
        return "; ".join(
            f"expected {number} of {_name(key)} {model}, and found {counts[model]}"
            for model, number in wanted.items()
            if counts[model] != number
        )
    return "" if found else f"{lead} no {_name(key.partition('_')[0])}"


def _first_match(patterns: Sequence[str], value: str | None) -> str | None:
    """Letter case and padding do not count, and * stands for any text."""

    def plain(text: str) -> str:
        return " ".join(text.lower().split())

    for pattern in patterns if value else ():
        if fnmatchcase(plain(value or ""), re.sub(r"[\[?]", r"[\g<0>]", plain(pattern))):
            return pattern
    return None


def _name(key: str) -> str:
    return " ".join(_NOUNS.get(word, word) for word in key.split("_"))


def _with_places(found: Readings) -> str:
    places = defaultdict(list)
    for place, value in found.items():
        places[value or "one that cannot be read"].append(place)
    parts = (f"{value} at {', '.join(at)}" if any(at) else value for value, at in places.items())
    return "; ".join(parts)


def _tally(found: Readings) -> str:
    return ", ".join(dict.fromkeys(filter(None, found.values()))) or "none"
