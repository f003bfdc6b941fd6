"""Divides a host's tests into phases, so that no worker of a run waits for another's lock."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from tutti_qual.runner.marks import has, may_last_hours, needs_host_alone, subject_of
from tutti_qual.runner.plan import Plan, Step


class Phase(NamedTuple):
    """It ends on every drive before the next begins on any."""

    together: bool  # else one drive after another
    steps: frozenset[Step]


def phases_of(plan: Plan) -> list[Phase]:
    """Each drive's tests keep their order."""
    if len(plan.lanes.keys() - {None}) == 1:
        parts = [Phase(False, frozenset(step for step in plan.in_order if step.target))]
    else:
        parts = _divided([step for step in plan.in_order if step.target])
    return [Phase(False, frozenset(plan.lanes.get(None, ()))), *parts]


def _divided(steps: Sequence[Step]) -> list[Phase]:
    # Every drive is measured before the module is tried in ways that might bring it down.
    runs = groupby(steps, lambda step: (_runs_beside_others(step), step.strains_module))
    return [Phase(together, frozenset(run)) for (together, _), run in runs]


def _runs_beside_others(step: Step) -> bool:
    item = step.item
    if needs_host_alone(item) or has(item, "hazard"):
        return False
    if may_last_hours(item):
        return True  # hours on each drive in turn would be days
    # Company would lower a figure, take turns on the GPU, and hide what the module leaks.
    shares_gpu = has(item, "gpu") and has(item, "destructive")
    tries_module = subject_of(item) == "module" and not has(item, "ladder")
    return not (has(item, "perf") or shares_gpu or tries_module)
