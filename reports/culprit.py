"""Sets a drive's results through the two accesses side by side, and says what follows."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tutti_native.errors import HOST_SETUP, LIMIT_MISSED
from tutti_qual.inventory.model import SOURCES
from tutti_qual.reports.text import counted, figure

if TYPE_CHECKING:
    from tutti_qual.reports.model import HostRecord, Measurement, Result

PACE_CHECK = "accesses::snvme_keeps_up_with_the_stock_driver"
LEAST_SHARE = 0.7
LEAST_SHARE_EMULATED = 0.2  # the two are measured minutes apart, under a load that changes
_SHOWN = re.compile(
    r".*peak_bandwidth|steady.*iops|rand\w+\.4k\.(qd32\.q1\.iops|qd1\.q1\.latency_p99)"
)
_STOCK = re.compile(r"\[stock\]$|(?<=\[)stock-|-stock(?=[]-])")
_OF_STOCK = re.compile(rf"(steady\.|shortened\.|burst\.)?{SOURCES['stock']}\.(.*)")
_WRONG = ("failed", "waived")
_DRIVE = "That is the drive or its slot."


def through_snvme(test_id: str) -> str:
    """The id of the same test through snvme, which adds nothing to an id."""
    return _STOCK.sub("", test_id, count=1)


@dataclass(frozen=True)
class Sides:
    """One drive through both accesses. A culprit is `drive`, `module`, or empty for neither."""

    target: str
    wrong: str  # the culprit for wrong data and failed commands
    slow: str  # and for missed limits
    conclusion: str
    tests: list[tuple[str, str, str]]  # the id, and its outcomes through stock and through snvme
    figures: list[tuple[str, str, float, float]]  # the name, its unit, and the values likewise


def side_by_side(host: "HostRecord") -> list[Sides]:
    if len(host.hardware.via) < 2:
        return []
    drives: dict[str, dict[str, Result]] = defaultdict(dict)
    for result in host.results.values():
        if result.target and result.outcome != "skipped":
            drives[result.target][result.id] = result
    every = (_sides(host, target, results) for target, results in drives.items())
    return [sides for sides in every if sides.tests]


def attributed(host: "HostRecord") -> list["Result"]:
    """The host's results, with each failure that the comparison explains put where it belongs."""
    found = {sides.target: sides for sides in side_by_side(host)}
    return [_moved(each, found.get(each.target or "")) for each in host.results.values()]


def _moved(result: "Result", sides: Sides | None) -> "Result":
    if not sides or result.via != "snvme" or not _is_evidence(result):
        return result
    culprit = sides.slow if result.category == LIMIT_MISSED else sides.wrong
    if (culprit, result.subject) == ("module", "drive"):
        return replace(result, subject="module")
    # What a faulty drive does to a test of the module says nothing of the module.
    excused = (culprit, result.subject) == ("drive", "module")
    return replace(result, blames=("drive",)) if excused else result


def _is_evidence(result: "Result") -> bool:
    """A failure that the watch has placed, or that the set-up caused, needs no comparison."""
    unplaced = not result.blames and result.category != HOST_SETUP
    return result.outcome in _WRONG and result.suite == "destructive" and unplaced


def _is_own_report(result: "Result") -> bool:
    ailing = result.id.startswith("health::") and result.outcome in _WRONG
    return ailing or "drive" in result.blames


def _sides(host: "HostRecord", target: str, results: "dict[str, Result]") -> Sides:
    own = [x for x in results.values() if x.via == "stock" and x.subject == "drive"]
    pairs = [(x, y) for x in own if (y := results.get(through_snvme(x.id), x)) is not x]
    figures = list(_figures(host, target))
    wrong, how = _compare(own, pairs, slow=False)
    slow, how_slow = _compare(own, pairs, slow=True)
    for name, stock, snvme in figures:  # a limit on one access says nothing of the other's figure
        if snvme.missed and replace(snvme, value=stock.value).missed:
            slow, how_slow = "drive", f"{name} misses its limit through both accesses. {_DRIVE}"
    if not slow and PACE_CHECK in results and results[PACE_CHECK].outcome in _WRONG:
        slow, how_slow = "module", "It is slow only through snvme. That is the module."
    if "module" in (wrong, slow) and any(map(_is_own_report, results.values())):
        wrong, slow = (each.replace("module", "") for each in (wrong, slow))
        how, how_slow = "The drive or its link reported errors, which clouds the comparison.", ""
    if not (how or how_slow):
        how = "Not every test ran to its end through both accesses, so nothing follows."
        if all(each.outcome == "passed" for pair in pairs for each in pair):
            how = f"Both accesses passed the {counted(len(pairs), 'test')} that they share."
    return Sides(
        target,
        wrong,
        slow,
        f"{how} {how_slow}".strip(),
        [(snvme.id, stock.outcome, snvme.outcome) for stock, snvme in pairs],
        [
            (name, snvme.unit, stock.value, snvme.value)
            for name, stock, snvme in figures
            if _SHOWN.fullmatch(name) or stock.missed or snvme.missed
        ],
    )


def _compare(
    own: "Sequence[Result]", pairs: "Sequence[tuple[Result, Result]]", slow: bool
) -> tuple[str, str]:
    """The culprit for one kind of failure, and why."""

    def bad(result: "Result") -> bool:
        return _is_evidence(result) and (result.category == LIMIT_MISSED) == slow

    def said(count: int, how: str) -> str:
        return f"{counted(count, 'test')} {'missed a limit' if slow else 'failed'} {how}."

    if both := sum(bad(stock) and bad(snvme) for stock, snvme in pairs):
        return "drive", f"{said(both, 'through both accesses')} {_DRIVE}"
    if alone := sum(map(bad, own)):
        how = said(alone, "through the stock driver, without snvme")
        return "drive", f"{how} That is the drive, its slot or the kernel's own driver."
    if ours := sum(bad(snvme) and stock.outcome == "passed" for stock, snvme in pairs):
        return "module", f"{said(ours, 'only through snvme')} That is the module."
    return "", ""


def _figures(host: "HostRecord", target: str) -> "Iterator[tuple[str, Measurement, Measurement]]":
    """Each that was measured both ways: its name, then through stock and through snvme."""
    named = {each.name: each for each in host.measurements if each.target == target}
    for full, stock in named.items():
        if not (parts := _OF_STOCK.fullmatch(full)):
            continue
        kind, name = parts.groups("")
        if snvme := named.get(f"{kind}{SOURCES['snvme']}.{name}"):
            yield kind + name, stock, snvme


def pace(host: "HostRecord", target: str) -> tuple[str, str, str] | None:
    """The outcome, reason and category of PACE_CHECK, if the drive was measured both ways."""
    peaks = [each for each in _figures(host, target) if each[0].endswith("peak_bandwidth")]
    slow = [
        f"{name} is {figure(snvme.value)} {snvme.unit} through snvme, and {figure(stock.value)} "
        "through the stock driver"
        for name, stock, snvme in peaks
        if snvme.value < stock.value * (LEAST_SHARE_EMULATED if snvme.emulated else LEAST_SHARE)
    ]
    if slow:
        advice = "Check the module's queue depth and parameters, and how it sets the controller up."
        return "failed", f"{'; '.join(slow)}. {advice}", LIMIT_MISSED
    return ("passed", "", "") if peaks else None
