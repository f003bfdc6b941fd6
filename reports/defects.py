"""The catalogue of known defects, and the failures that each of them explains."""

import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tutti_native.errors import QualError
from tutti_qual.reports.culprit import through_snvme
from tutti_qual.reports.model import Result, join_parts, names_of, split_parts

CATALOGUE = Path(__file__).with_name("defects.yaml")
SEVERITIES = ("corrupts data", "crashes the kernel", "security", "leak", "contract")
HARMLESS_TO_WRITES = SEVERITIES[2:]
ANY_TEST = "*"


@dataclass(frozen=True, eq=False)
class Defect:
    name: str
    severity: str
    meaning: str
    cures: tuple[str, ...]
    tests: Mapping[str, re.Pattern[str]]

    @property
    def headline(self) -> str:
        """The first sentence of its meaning."""
        return self.meaning.partition(". ")[0].removesuffix(".") + "."

    def explains(self, test_id: str, part: str) -> bool:
        if through_snvme(test_id) != test_id:
            return False  # the module took no part
        patterns = (self.tests.get(name) for name in (*names_of(test_id), ANY_TEST))
        return any(pattern and pattern.search(part) for pattern in patterns)


@dataclass
class Findings:
    """A host's failures by their cause. One failure can be in several places."""

    known: dict[Defect, list[Result]] = field(default_factory=dict)  # worst first
    new: list[tuple[Result, str]] = field(default_factory=list)  # with what nothing explains


@functools.cache
def catalogue() -> tuple[Defect, ...]:
    return load_catalogue(CATALOGUE)


def load_catalogue(path: Path) -> tuple[Defect, ...]:
    """Worst first, and within a severity in the file's order."""
    import yaml  # slow to import, and a run without failures never needs it

    defects: dict[str, Defect] = {}
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    for number, entry in enumerate(yaml.load(path.read_bytes(), loader), 1):
        try:
            defect = _defect(**entry)
            if defects.setdefault(defect.name, defect) is not defect:
                raise ValueError(f"{defect.name} is listed twice")
        except (TypeError, ValueError, AttributeError, re.error) as error:
            raise QualError(f"{path}: entry {number}: {error}. See docs/reports.md.") from None
    return tuple(sorted(defects.values(), key=lambda each: SEVERITIES.index(each.severity)))


def _defect(name: str, severity: str, meaning: str, cures: Any, tests: Any) -> Defect:
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        raise ValueError(f"the name {name!r} is not lower-case words joined by hyphens")
    if severity not in SEVERITIES:
        raise ValueError(f"the severity {severity!r} is not one of {', '.join(SEVERITIES)}")
    if not (meaning and tests and isinstance(cures, list) and cures):
        raise ValueError(f"{name} needs a meaning, a list of cures, and tests")
    patterns = {test: re.compile(text, re.DOTALL) for test, text in tests.items()}
    if any(pattern.search("") for pattern in patterns.values()):
        raise ValueError(f"{name} has an expression that any failure would match")
    return Defect(name, severity, meaning.strip(), tuple(cures), patterns)


@functools.lru_cache(maxsize=4096)
def explain(test_id: str, reason: str) -> tuple[tuple[Defect, ...], str]:
    """The defects that a failure shows, and the parts of its reason that none of them explains."""
    parts = split_parts(reason or "no reason was recorded")
    found = {part: [d for d in catalogue() if d.explains(test_id, part)] for part in parts}
    defects = tuple(d for d in catalogue() if any(d in each for each in found.values()))
    return defects, join_parts(part for part in parts if not found[part])


def is_known(result: Result) -> bool:
    """Whether it is a failure that the catalogue explains in full."""
    return result.outcome == "failed" and not explain(result.id, result.reason)[1]


def findings(results: Iterable[Result]) -> Findings:
    found = Findings()
    for result in results:
        if result.outcome == "failed":
            defects, rest = explain(result.id, result.reason)
            for defect in defects:
                found.known.setdefault(defect, []).append(result)
            if rest:
                found.new.append((result, rest))
    if found.known:
        found.known = {each: found.known[each] for each in catalogue() if each in found.known}
    return found
