"""Pairs through a GDS library, each with the path that its bytes took."""

from collections.abc import Iterator, Mapping, Sequence

from tutti_native.accel import Accelerator
from tutti_native.gds.kinds import Kind, Verdict
from tutti_native.gds.library import Driver
from tutti_native.gds.load import Target
from tutti_native.gds.proof import Proof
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
        proofs: Mapping[Flow, Mapping[Kind, Proof]],
    ) -> None:
        super().__init__(layout, targets, accels)
        self.files = self._driver = driver
        self._proofs = proofs
        self._taken: dict[Flow, list[Taken]] = {}

    def __call__(self, flows: Sequence[Flow]) -> list[float]:
        # The library counts by GPU, so a pair that is known to bounce must not speak for others.
        pairs = [flow for flow in flows if flow in self._proofs]
        doubted = [pair for pair in pairs if not self._probed_direct(pair)]
        witnesses = {
            pair: Witness(self._driver, self.accels[pair.gpu].index, proofs=self._proofs[pair])
            for pair in pairs
            if pair.gpu and not any(each != pair and each.gpu == pair.gpu for each in doubted)
        }
        rates = super().__call__(flows)
        for flow, witness in witnesses.items():
            self._taken.setdefault(flow, []).append(witness.taken())
        return rates

    def _probed_direct(self, pair: Flow) -> bool:
        return self._proofs[pair][Kind()].is_direct

    def lapses(self) -> Iterator[str]:
        """The pairs that bounced only under load. Any other bounce has failed the probes' test."""
        for pair, trials in self._taken.items():
            bounces = [x for x in trials if x.verdict in (Verdict.BOUNCED, Verdict.MIXED)]
            if bounces and self._probed_direct(pair):
                yield f"{pair.drive} into {pair.gpu} was {bounces[0]}"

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
                reason = min(
                    self._taken[pairs[0]], key=lambda x: x.verdict is Verdict.DIRECT
                ).reason
                yield f"The path of {who} was {verdict.value}: {reason}."
