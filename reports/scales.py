"""For each kind of measurement: which way is worse, and how much is too little to mention."""

import functools
import math
import re
from dataclasses import dataclass

LOWER, EITHER, HIGHER = -1, 0, 1
_TINY = 1e-9


@dataclass(frozen=True)
class Scale:
    topic: str  # a device's outliers on one topic make one difference
    worse: int
    least: float  # the smallest departure that counts, on this scale
    offset: float | None = 0  # the scale is log(value + offset), or without one the value itself
    lone: float = 3  # the most that chance is taken to multiply a usual device's furthest figure by
    learnt: bool = False  # a baseline has a limit on it

    def position(self, value: float) -> float:
        return value if self.offset is None else math.log(max(value + self.offset, _TINY))

    def value(self, position: float) -> float:
        return position if self.offset is None else math.exp(min(position, 700)) - self.offset


SPEED, OTHER = "speed", "other"
RATE = Scale(SPEED, LOWER, math.log(1.08), learnt=True)
TIME = Scale(SPEED, HIGHER, math.log(1.15), lone=5, learnt=True)
TAIL = Scale(SPEED, HIGHER, math.log(1.5), lone=9, learnt=True)
FAR_TAIL = Scale(SPEED, HIGHER, math.log(3), lone=14)
AMOUNT = Scale(SPEED, LOWER, math.log(1.15))  # it depends on how long the test was asked to run
SHARE = Scale(SPEED, LOWER, 8, None, learnt=True)
LOSS = Scale(SPEED, HIGHER, 10, None, learnt=True)
RESERVE = Scale("wear", LOWER, 5, None)
USED = Scale("wear", HIGHER, 3, None)
HISTORY = Scale("wear", HIGHER, math.log(4), 10)
ERRORS = Scale("errors", HIGHER, 0.1, 1)
HEAT = Scale("heat", HIGHER, 12, None)
BY_CHANCE = Scale("chance", EITHER, math.inf, None)  # how often a provoked race was seen
UNKNOWN = Scale(OTHER, EITHER, math.log(1.25), lone=9, learnt=True)
SIGNED = Scale(OTHER, EITHER, 0, None, lone=9, learnt=True)

# The first that matches `NAME UNIT`.
_RULES = (
    (r"\.(threadfence\w*|fence)\.", BY_CHANCE),
    (r"soak\.(commands|moved) ", AMOUNT),
    (r"(available_spare|spare_blocks|capacitor_health) ", RESERVE),
    (r"percentage_used ", USED),
    (r"(errors|media_failures|uncorrectable_reads) ", ERRORS),
    (r" °C$", HEAT),
    (r"(_p99_9+|_max|worst_latency|first_launch\.\w+) ", FAR_TAIL),
    (r"^(smart|ocp|heat)\.", HISTORY),
    (r"\.drop %", LOSS),
    (r"(share|overlap|io_covered|compute_kept|efficiency) %", SHARE),
    (r"write_amplification ", TIME),
    (r"(?i)(iops|/s|bps)$", RATE),
    (r"_p9\d [nuµm]?s$", TAIL),
    (r" [nuµm]?s(/\w+)?$", TIME),
)


@functools.cache
def scale_of(name: str, unit: str) -> Scale:
    return next((scale for rule, scale in _RULES if re.search(rule, f"{name} {unit}")), UNKNOWN)
