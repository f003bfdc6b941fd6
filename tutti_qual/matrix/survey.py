"""The matrix of one path, from the first trial to the conclusion."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tutti_native.nvme.metrics import Measurement, median, spread
from tutti_qual.matrix.findings import Finding, speed, verb
from tutti_qual.matrix.layout import Device, Flow, Layout
from tutti_qual.matrix.pairing import best_pairing
from tutti_qual.matrix.schedule import rounds_of
from tutti_qual.matrix.sharing import Sharing
from tutti_qual.matrix.slow_devices import slow_devices
from tutti_qual.matrix.slow_pairs import SlowPairs, ends_allow
from tutti_qual.matrix.trials import Run, Trials
from tutti_qual.reports.text import counted


@dataclass(frozen=True)
class Matrix:
    trials: Trials
    rounds: int  # in which the pairs were measured
    together: Sequence[Mapping[Flow, float]]  # the repeats of the best pairing, all at once
    apart: float  # the sum of the drives' speeds, each alone with its partner
    findings: Sequence[Finding]

    def at_once(self, device: Device | None = None) -> list[float]:
        """The repeats of its rate while everything ran, or of the total."""
        return [
            sum(rate for flow, rate in rates.items() if device is None or device in flow)
            for rates in self.together
        ]

    @property
    def summary(self) -> str:
        layout, total = self.trials.layout, median(self.at_once())
        sources = counted(len(layout.drives), layout.drives[0].noun)
        targets = counted(len(layout.gpus), "GPU") if layout.gpus else "host memory"
        if len(self.together[0]) == 1:
            return f"{sources} moves {speed(total)} into {targets}."
        move, their = verb(layout.drives, "moves", "move"), verb(layout.drives, "its", "their")
        return (
            f"All at once, {sources} {move} {speed(total)} into {targets}, "
            f"{total / self.apart:.0%} of {their} speed alone."
        )

    def measurements(self) -> Iterator[Measurement]:
        """Every cell, and the figures that sum them up. The names lack the path's."""
        layout, samples = self.trials.layout, self.trials.samples
        alone = {f"{x.key}.alone": samples[Flow(x, None)] for x in layout.drives}
        copies = {f"{x.key}.copy": samples[Flow(None, x)] for x in layout.gpus}
        pairs = {
            f"{d.key}.{g.key}": samples[Flow(d, g)] for d in layout.drives for g in layout.gpus
        }
        at_once = {f"{x.key}.together": self.at_once(x) for x in (*layout.drives, *layout.gpus)}
        cells = alone | copies | pairs | at_once | {"total": self.at_once()}
        for name, among in (("drive", alone), ("copy", copies), ("pair", pairs)):
            if among:
                cells[f"slowest_{name}"] = min(among.values(), key=median)
        for name, repeats in cells.items():
            yield Measurement(name, median(repeats), "MiB/s", spread(repeats))
        totals = self.at_once()
        yield Measurement("share", 100 * median(totals) / self.apart, "%", spread(totals))


def survey(layout: Layout, run: Run, progress: Callable[[str], None] = lambda line: None) -> Matrix:
    trials, rounds = Trials(layout, run), rounds_of(layout)
    repeats = range(trials.care.repeats)
    drives = [Flow(drive, None) for drive in layout.drives]
    for _ in repeats:
        for flow in (*drives, *(Flow(None, gpu) for gpu in layout.gpus)):
            trials.sample(flow)
    findings = list(slow_devices(trials))
    if rounds:
        progress(f"{counted(len(layout.pairs), 'pair')}, in {counted(len(rounds), 'round')}")
        for pairs in rounds:
            _measure_round(trials, pairs)
        findings += SlowPairs(trials).findings()
    flows = best_pairing(trials) if rounds else drives
    together = [trials.run(flows) for _ in repeats]
    sharing = Sharing(trials, together)
    findings += sharing.findings() if len(flows) > 1 else ()
    return Matrix(trials, len(rounds), together, sum(sharing.alone.values()), findings)


def _measure_round(trials: Trials, pairs: Sequence[Flow]) -> None:
    """Pairs may share what sysfs does not show, so a low figure is tried again with no company."""
    care = trials.care
    for _ in range(care.repeats):
        trials.sample(*pairs)
    for pair in pairs if len(pairs) > 1 else ():
        enough = trials.rate(pair) / care.company
        if enough < ends_allow(trials, pair) and enough < (alone := trials.sample(pair)):
            trials.samples[pair] = [alone]
            for _ in range(care.repeats - 1):
                trials.sample(pair)
