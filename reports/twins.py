"""Holds each drive's bandwidth against the drives of the same model in the run."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tutti_native.errors import LIMIT_MISSED
from tutti_qual.reports.model import HostRecord, Key, Measurement, Result, RunRecord
from tutti_qual.reports.text import figure
from tutti_qual.reports.waivers import rule

TEST_ID = "lab::bandwidth_matches_same_model_drives"
# Best figures over a sweep, which are steadier than any one point of it.
COMPARED_SUFFIX = "peak_bandwidth"
LEAST_SHARE = 0.7
# An emulated drive's speed follows the load on the machine that emulates it.
LEAST_SHARE_EMULATED = 0.3


@dataclass(frozen=True)
class Standing:
    """One drive's figure among its twins'."""

    host: str
    model: str
    measurement: Measurement
    reference: float
    reference_drive: str
    by_load: bool = False  # only the load on the emulating machine can set it apart

    @property
    def slow(self) -> bool:
        least = LEAST_SHARE_EMULATED if self.measurement.emulated else LEAST_SHARE
        return not self.by_load and self.measurement.value < least * self.reference

    def __str__(self) -> str:
        own = self.measurement
        return (
            f"{own.name} is {figure(own.value)} {own.unit}, {own.value / self.reference:.0%} of "
            f"the {figure(self.reference)} {own.unit} of its twin {self.reference_drive}"
        )


def standings(run: RunRecord) -> Iterator[Standing]:
    groups: dict[tuple[str, str, str, bool], dict[tuple[str, str], Measurement]] = defaultdict(dict)
    for host in run.hosts.values():
        for each in host.measurements:
            model = host.environment.get(f"{each.target} model") or "unknown"
            if model != "unknown" and each.target and each.name.endswith(COMPARED_SUFFIX):
                groups[model, each.name, each.unit, each.emulated][host.name, each.target] = each
    for (model, *_), drives in groups.items():
        ranked = sorted(drives, key=lambda drive: drives[drive].value)
        # The upper quartile: a bad batch cannot drag it down, nor one outlier push it up.
        typical = ranked[math.ceil(0.75 * (len(ranked) - 1))]
        if len(drives) > 1 and drives[typical].value > 0:
            for (name, _target), each in drives.items():
                by_load = _has_no_throttle(run.hosts[name])
                yield Standing(name, model, each, drives[typical].value, " ".join(typical), by_load)


def _has_no_throttle(host: HostRecord) -> bool:
    """Whether it is a VM, all of whose drives run as fast as QEMU can."""
    vm = host.inventory.get("vm")
    return vm is not None and not any(key.startswith("throttle") for x in vm["drives"] for key in x)


def judge_twins(run: RunRecord) -> list[tuple[str, Key]]:
    """Give each drive that has twins a result. Returns the hosts and tests that changed."""
    drives: dict[str, dict[str | None, list[Standing]]] = defaultdict(lambda: defaultdict(list))
    for standing in standings(run):
        drives[standing.host][standing.measurement.target].append(standing)
    changed = []
    for name, host in run.hosts.items():
        old = {key: host.results.pop(key) for key in list(host.results) if key[0] == TEST_ID}
        new = {(TEST_ID, target): _result(host, found) for target, found in drives[name].items()}
        for key in new.keys() & old.keys():
            # It is judged anew at every run into the folder, so only a change is an attempt.
            same = new[key].outcome == old[key].outcome
            new[key] = (
                replace(new[key], attempts=old[key].attempts) if same else new[key].after(old[key])
            )
        host.results.update(new)
        changed += [(name, key) for key in {*old, *new} if old.get(key) != new.get(key)]
    return changed


def _result(host: HostRecord, found: list[Standing]) -> Result:
    first = found[0].measurement
    outcome, reason, category = "passed", "", ""
    if found[0].by_load:
        outcome, reason = "skipped", "these emulated drives differ only by the machine's load"
    if slow := "; ".join(str(standing) for standing in found if standing.slow):
        outcome, category = "failed", LIMIT_MISSED
        reason = (
            f"slow against other {found[0].model} drives: {slow}. "
            "Check its link, firmware, temperature and wear."
        )
        serial = host.environment.get(f"{first.target} serial")
        # A record with only `twin_waiver` waives every such failure.
        waivers = {TEST_ID: host.twin_waiver, **host.waivers} if host.twin_waiver else host.waivers
        if excuse := rule(waivers, TEST_ID, reason, category, serial).reason:
            outcome, reason = "waived", f"{excuse} ({reason})"
    return Result(
        TEST_ID, first.target, "destructive", outcome, reason, category, 0, first.emulated
    )
