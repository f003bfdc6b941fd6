"""Short timed runs, what they have shown so far, and the rule for believing a suspicion."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tutti_native.errors import QualError
from tutti_native.nvme.metrics import median
from tutti_qual.matrix.layout import Flow, Hop, Layout

# Runs the flows at once, checks their data, and returns each one's MiB/s.
Run = Callable[[Sequence[Flow]], Sequence[float]]

# Packet overhead takes 10 to 25 % of a link, so one that carries this share of it is full.
FULL = 0.7


class Care(NamedTuple):
    """How long to measure, and what counts as slow."""

    seconds: float  # of a trial
    repeats: int
    device: float  # a device is slow below this share of its like
    route: float  # a pair, below this share of what its two ends allow
    company: float  # a drive among others, below this share of its speed alone
    agreeing: int  # further trials that must show a suspicion before it is believed
    doubting: int  # and how many that do not show it dismiss it


ON_HARDWARE = Care(0.4, repeats=3, device=0.7, route=0.8, company=0.85, agreeing=4, doubting=2)
# An emulated device's speed follows the load on the machine that emulates it.
IN_EMULATION = Care(0.2, repeats=2, device=0.5, route=0.5, company=0.7, agreeing=6, doubting=3)


def care_for(layout: Layout) -> Care:
    return IN_EMULATION if layout.emulated else ON_HARDWARE


class Trials:
    def __init__(self, layout: Layout, run: Run) -> None:
        self.layout, self.care, self._run = layout, care_for(layout), run
        self.count = 0
        self.samples: dict[Flow, list[float]] = defaultdict(list)  # with its links to itself
        self.peaks: dict[Hop, float] = defaultdict(float)  # so each can carry at least this

    def run(self, flows: Sequence[Flow]) -> dict[Flow, float]:
        rates = dict(zip(flows, self._run(flows), strict=True))
        self.count += 1
        for flow, rate in rates.items():
            if not rate > 0:
                ends = " into ".join(str(end or "host memory") for end in flow)
                raise QualError(f"no data moved from {ends}. Look in the kernel log for the cause.")
        for hop, load in self.layout.loads(rates).items():
            self.peaks[hop] = max(self.peaks[hop], load)
            hop.link.look()
        return rates

    def sample(self, *flows: Flow) -> float:
        """Run flows that share no link, and keep their figures. Returns the first one's."""
        for flow, rate in self.run(flows).items():
            self.samples[flow].append(rate)
        return self.samples[flows[0]][-1]

    def rate(self, flow: Flow) -> float:
        return median(self.samples[flow])

    def confirms(self, shows: Callable[[], bool]) -> bool:
        """`shows` measures the suspect and its control in turn, so both meet the same noise."""
        seen: list[bool] = []
        while sum(seen) < self.care.agreeing:
            seen.append(shows())
            if seen.count(False) >= self.care.doubting:
                return False
        return True

    def confirms_slower(self, suspect: Flow, control: Flow, share: float) -> bool:
        return self.confirms(lambda: self.sample(suspect) < share * self.sample(control))


def upper_quartile(values: Sequence[float]) -> float:
    """The best of up to three values. Of many, one that neither luck nor a few faults move."""
    return sorted(values, reverse=True)[len(values) // 4]


def is_full(hop: Hop, load: float) -> bool:
    return hop.link.capacity is not None and load >= FULL * hop.link.capacity
