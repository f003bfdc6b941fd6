"""Pairs through a GDS library, each with the path that its bytes took."""

from collections.abc import Iterator, Mapping, Sequence

from tutti_native.accel import Accelerator
from tutti_native.gds.kinds import Verdict
from tutti_native.gds.library import Driver
from tutti_native.gds.load import Target
from tutti_native.gds.witness import Taken, Witness, combined
from tutti_qual.matrix.findings import joined
from tutti_qual.matrix.layout import Device, Flow, Layout
from tutti_qual.matrix.rigs import LoadRig

_MOST_NAMED = 3


class GdsRig(LoadRig):
    def __init__(
        self,
        layout: Layout,
        targets: Mapping[Device, Target],
        accels: Mapping[Device, Accelerator],
        driver: Driver,
    ) -> None:
        super().__init__(layout, targets, accels)
        self.files = self._driver = driver
        self._taken: dict[Flow, list[Taken]] = {}

    def __call__(self, flows: Sequence[Flow]) -> list[float]:
        # The library counts by GPU, so it speaks for a pair only if that has the GPU to itself.
        gpus = [flow.gpu for flow in flows]
        witnesses = {
            flow: Witness(self._driver, self.accels[flow.gpu].index)
            for flow in flows
            if flow.drive and flow.gpu and gpus.count(flow.gpu) == 1
        }
        rates = super().__call__(flows)
        for flow, witness in witnesses.items():
            self._taken.setdefault(flow, []).append(witness.taken())
        return rates

    def remarks(self) -> Iterator[str]:
        """A sentence for each path that some pairs took."""
        verdicts = {pair: combined(each).verdict for pair, each in self._taken.items()}
        for verdict in Verdict:
            if pairs := [pair for pair in verdicts if verdicts[pair] is verdict]:
                who = f"{len(pairs)} of {len(verdicts)} pairs"
                if len(pairs) == len(verdicts):
                    who = "every pair"
                elif len(pairs) <= _MOST_NAMED:
                    who = joined(f"{pair.drive} into {pair.gpu}" for pair in pairs)
                reason = self._taken[pairs[0]][-1].reason
                yield f"The path of {who} was {verdict.value}: {reason}."
