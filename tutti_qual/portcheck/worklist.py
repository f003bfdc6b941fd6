"""The findings as a porter's work list, as SARIF, and as a waivers file."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml

from tutti_native.cache import digest
from tutti_qual import __version__
from tutti_qual.portcheck.checkout import DEPARTS, RANKS, Finding, Place, in_library

_MOST_USES = 3
_HIDING = ("configures", "compiles")  # until these are mended, other findings are hidden


@dataclass
class Cause:
    """One thing to mend, however many tests it fails."""

    finding: Finding
    texts: dict[str, None] = field(default_factory=dict)  # of each finding on its line
    tests: list[str] = field(default_factory=list)
    uses: dict[Place, None] = field(default_factory=dict)
    waived: bool = True


def causes(failures: Mapping[str, Sequence[Finding]], waived: Iterable[str] = ()) -> list[Cause]:
    """From each failed test's findings: the worst first, and the library's before its tests'."""
    found: dict[object, Cause] = {}
    excused = set(waived)
    pairs = [(test, each) for test, findings in failures.items() for each in findings]
    for test, finding in sorted(pairs, key=lambda pair: RANKS.index(pair[1].rank)):
        # What a file lacks has no line of its own.
        key = (finding.path, finding.line, finding.text * (finding.line == 1))
        cause = found.setdefault(key, Cause(finding))
        cause.tests += [test] * (test not in cause.tests)
        cause.texts[finding.text] = None
        cause.uses |= dict.fromkeys(finding.uses)
        cause.waived &= test in excused

    def order(cause: Cause) -> tuple[int, bool, bool]:
        places = cause.uses or [(cause.finding.path, 0)]
        urgent = any(in_library(path) for path, _ in places)
        return RANKS.index(cause.finding.rank), cause.finding.subject not in _HIDING, not urgent

    return sorted(found.values(), key=order)


def used_at(uses: Iterable[Place], most: int | None = _MOST_USES) -> str:
    places = [f"{path}:{line}" for path, line in uses]
    rest = len(places) - len(places[:most])
    return "used at " + ", ".join(places[:most]) + f" and {rest} more" * bool(rest)


def work_list(found: Sequence[Cause], whole: bool) -> Iterator[str]:
    """The `whole` one has every use, each test's id, and what is waived."""
    shown = [each for each in found if whole or not each.waived]
    for number, cause in enumerate(shown, 1):
        rank = cause.finding.rank
        if number == 1 or rank != shown[number - 2].finding.rank:
            yield f"{rank} ({sum(each.finding.rank == rank for each in shown)}):"
        yield f"{number:3}. {'(waived) ' * cause.waived}{cause.finding}"
        yield from (f"     {text}" for text in [*cause.texts][1:])
        if cause.uses:
            yield f"     {used_at(cause.uses, None if whole else _MOST_USES)}"
        yield from (f"     {test}" for test in cause.tests if whole)


def sarif(found: Sequence[Cause], root: Path | None, not_run: Sequence[str]) -> str:
    """SARIF 2.1.0. `not_run` has a reason for each kind of check that did not run."""
    results = [_result(cause) for cause in found]
    rules = [
        {"id": name, "shortDescription": {"text": name.replace("_", " ").capitalize()}}
        for name in dict.fromkeys(each["ruleId"] for each in results)
    ]
    notices = [{"level": "error", "message": {"text": reason}} for reason in not_run]
    run: dict[str, Any] = {
        "tool": {"driver": {"name": "tutti-qual", "version": __version__, "rules": rules}},
        "invocations": [
            {"executionSuccessful": not notices, "toolExecutionNotifications": notices}
        ],
        "results": results,
    }
    if root:
        run["originalUriBaseIds"] = {"SRCROOT": {"uri": f"{root.resolve().as_uri()}/"}}
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def _result(cause: Cause) -> dict[str, Any]:
    finding = cause.finding
    level = "note" if cause.waived else "warning" if finding.rank == DEPARTS else "error"
    where = f" It is {used_at(cause.uses)}." * bool(cause.uses)
    uses = enumerate(cause.uses, 1)
    return {
        "ruleId": cause.tests[0].partition("::test_")[2].partition("[")[0],
        "level": level,
        "message": {"text": f"{finding.rank.capitalize()}: {' '.join(cause.texts)}{where}"},
        "locations": [_location(finding.path, finding.line)],
        "relatedLocations": [{"id": number, **_location(*place)} for number, place in uses],
        "partialFingerprints": {"test/v1": digest(cause.tests[0], finding.text)},
        "suppressions": [{"kind": "external"}] * cause.waived,
        "properties": {"rank": finding.rank, "tests": cause.tests},
    }


def _location(path: str, line: int) -> dict[str, Any]:
    inside = {"uri": quote(path, errors="surrogateescape"), "uriBaseId": "SRCROOT"}
    file = {"uri": Path(path).as_uri()} if Path(path).is_absolute() else inside
    return {"physicalLocation": {"artifactLocation": file, "region": {"startLine": line}}}


def waivers(reasons: Mapping[str, str]) -> str:
    head = "# The port's known findings. Delete each entry when it is mended.\n"
    return head + yaml.safe_dump({"waivers": dict(reasons)}, sort_keys=False, width=1000)
