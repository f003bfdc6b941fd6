"""Holds a folder's figures against the limits that its report shows, whichever run made them."""

import math
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from tutti_qual.reports.claims import Level

if TYPE_CHECKING:
    from tutti_qual.reports.model import HostRecord, Measurement

BASELINE_CHECK = "baseline::covers_the_host"
# The figures that come from moving data on a declared path.
_OF_A_PATH = re.compile(
    r"cpu\.|stock\.|matrix\.|gpu(\d+|s)\.((striped|objects|shared)\.)?(seq|rand|layerwise|gds)"
)


def limits_of(host: "HostRecord") -> dict[tuple[str, str | None], Mapping[str, float]]:
    """By name and drive. A limit of the whole host has no drive."""
    owners = [host.inventory, *host.inventory.get("targets", ())]
    return {
        (name, owner.get("bdf")): limit
        for owner in owners
        for name, limit in owner.get("limits", {}).items()
    }


def misses(figures: Iterable["Measurement"], in_inventory: Container[str]) -> Iterator[str]:
    """How each figure misses its limit. One that is not a number misses any."""
    for figure in figures:
        low, high = figure.limit_min, figure.limit_max
        if figure.missed or ((low, high) != (None, None) and math.isnan(figure.value)):
            is_low = low is not None and not figure.value >= low
            bound = f"under the minimum of {low}" if is_low else f"over the maximum of {high}"
            bound += " in the baseline" * (figure.name not in in_inventory)
            yield f"{figure.name} is {figure.value:g} {figure.unit}, {bound}"


def limit_gaps(host: "HostRecord", level: Level) -> Iterator[str]:
    limits = limits_of(host)
    for figure in host.measurements if limits else ():
        limit = limits.get((figure.name, figure.target), limits.get((figure.name, None), {}))
        test = host.results.get((figure.test, figure.target))
        judged = replace(figure, limit_min=limit.get("min"), limit_max=limit.get("max"))
        if judged.missed and not (test and test.outcome in ("failed", "waived")):
            where = f" on {figure.target}" * bool(figure.target)
            yield f"{figure.name}{where} is outside a limit that was set after it was measured"
    measured = {(x.name, drive) for x in host.measurements for drive in (x.target, None)}
    lasting = any(claim.name == "steady" for claim in level.claims)
    for name, drive in limits:
        due = lasting if name.startswith("steady.") else level.writes and _OF_A_PATH.match(name)
        if due and (name, drive) not in measured:
            yield f"{name} was not measured{f' on {drive}' * bool(drive)}, and has a limit"
