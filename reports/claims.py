"""The levels and their claims, as levels.yaml defines them."""

import functools
from dataclasses import dataclass
from pathlib import Path

DEFINITIONS = Path(__file__).with_name("levels.yaml")


@dataclass(frozen=True)
class Claim:
    name: str
    level: str
    each: str
    says: str
    also: str = ""
    seconds: float = 0
    every_access: bool = False


@dataclass(frozen=True)
class Level:
    """With all that the level it includes has."""

    name: str
    claims: tuple[Claim, ...]
    subjects: tuple[str, ...]
    includes: str = ""
    writes: bool = False
    disposable: bool = False


@functools.cache
def levels() -> dict[str, Level]:
    import yaml  # slow to import in a guest, whose workers never need it

    data = yaml.load(DEFINITIONS.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    own: dict[str, list[Claim]] = {name: [] for name in data["levels"]}
    for name, entry in data["claims"].items():
        own[entry["level"]].append(Claim(name, **entry))
    found: dict[str, Level] = {}
    for name, entry in data["levels"].items():
        below = found[entry["includes"]] if "includes" in entry else Level("", (), ())
        subjects = (*below.subjects, *entry.pop("subjects", ()))
        found[name] = Level(name, (*below.claims, *own[name]), subjects, **entry)
    return found


@functools.cache
def claims() -> dict[str, Claim]:
    return {claim.name: claim for level in levels().values() for claim in level.claims}


def claims_about(scope: str) -> set[str]:
    return {name for name, claim in claims().items() if claim.each == scope}
