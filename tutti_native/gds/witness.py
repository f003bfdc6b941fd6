"""Which path the bytes of a measured run took.

    witness = Witness(driver, gpu, [Kind("batch")], proofs)
    moved = run()
    taken = witness.taken(moved)

The driver must come from `open_counting`. The library counts by GPU and process, so runs that
overlap on one GPU share a verdict.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tutti_native.gds.counters import Counters, Tally, nvidia_fs_mib
from tutti_native.gds.kinds import Kind, Verdict
from tutti_native.gds.library import Driver
from tutti_native.gds.proof import Proof


class Taken(NamedTuple):
    verdict: Verdict
    reason: str
    counts: Counters | None = None

    def __str__(self) -> str:
        return f"{self.verdict.value}: {self.reason}"


def combined(parts: Iterable[Taken]) -> Taken:
    """The path of several runs together, such as those of all GPUs."""
    each = list(parts)
    verdicts = {part.verdict for part in each} or {Verdict.UNPROVEN}
    reason = "; ".join(dict.fromkeys(part.reason for part in each)) or "nothing ran"
    if len(verdicts) == 1:
        return Taken(verdicts.pop(), reason)
    is_mixed = Verdict.MIXED in verdicts or {Verdict.DIRECT, Verdict.BOUNCED} <= verdicts
    return Taken(Verdict.MIXED if is_mixed else Verdict.UNPROVEN, reason)


class Witness:
    """Watches one GPU from now on.

    `kinds` are those of the run. `proofs` are what `prove_each` found for that GPU and folder;
    they speak for the transfers that the library does not count.
    """

    def __init__(
        self,
        driver: Driver,
        gpu: int,
        kinds: Iterable[Kind] = (Kind(),),
        proofs: Mapping[Kind, Proof] | None = None,
    ) -> None:
        self._driver, self._kinds, self._proofs = driver, tuple(kinds), proofs or {}
        self._tally, self._mib = Tally(driver.library, gpu), nvidia_fs_mib()

    def taken(self, moved: int = 0) -> Taken:
        """So far. `moved` is the run's bytes, which nvidia-fs's counters are held against."""
        library, counts = self._driver.library, self._tally.counts()
        if not counts or not counts.verdict:
            why = self._tally.blind or f"{library} counted nothing for that GPU"
            return combined(self._uncounted(kind, why, moved) for kind in self._kinds)
        parts = [Taken(counts.verdict, f"{library} counted {counts}")]
        for kind in self._kinds:
            proof = self._proofs.get(kind)
            if kind.call in library.flavour.uncounted:
                parts.append(self._uncounted(kind, f"{library} does not count that call", moved))
            elif proof and counts.verdict is Verdict.DIRECT and not proof.is_direct:
                parts = [Taken(Verdict.UNPROVEN, f"{parts[0].reason}, but {_probed(kind, proof)}")]
        return combined(parts)._replace(counts=counts)

    def _uncounted(self, kind: Kind, why: str, moved: int) -> Taken:
        """A probe that bounced speaks for the run. One that did not needs a second witness."""
        proof = self._proofs.get(kind)
        if not proof:
            return Taken(Verdict.UNPROVEN, why)
        if not proof.is_direct:
            return Taken(proof.verdict, _probed(kind, proof))
        text, now = f"{why}, a probe of a {kind} was direct", nvidia_fs_mib()
        properties = self._driver.properties()
        if properties and not properties.compatibility_allowed:
            return Taken(Verdict.DIRECT, f"{text}, and compatibility mode is forbidden")
        if now is not None and self._mib is not None and 0 < moved >> 20 <= now - self._mib:
            return Taken(Verdict.DIRECT, f"{text}, and nvidia-fs counted {now - self._mib} MiB")
        cure = "forbid compatibility mode, or set nvidia-fs's rw_stats_enabled=1"
        return Taken(Verdict.UNPROVEN, f"{text}, and nothing watched the run itself: {cure}")


def _probed(kind: Kind, proof: Proof) -> str:
    return f"a probe of a {kind} was {proof.verdict.value}, since {proof.evidence}"
