"""Which path the bytes of a measured run took.

    witness = Witness(driver, gpu, [Kind("batch")], proofs)
    moved = run()
    taken = witness.taken(moved)

The driver must come from `open_counting`. The library counts by GPU and process, so runs that
overlap on one GPU share a verdict.
"""

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tutti_native.gds import settings
from tutti_native.gds.counters import Counters, Tally, nvidia_fs_mib
from tutti_native.gds.flavours import HIPFILE
from tutti_native.gds.kinds import Kind, Verdict
from tutti_native.gds.library import Driver
from tutti_native.gds.proof import AS_SET, Proof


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
        verdict = counts and counts.verdict
        counted = [kind for kind in self._kinds if verdict and self._is_counted(kind)]
        parts = [self._uncounted(kind, moved) for kind in self._kinds if kind not in counted]
        if verdict:
            text = f"{library} counted {counts}"
            doubts = [kind for kind in counted if not self._trusts(kind)]
            if verdict is Verdict.DIRECT and doubts:
                verdict = Verdict.UNPROVEN
                text += f", but {_probed(doubts[0], self._proofs[doubts[0]])}"
            parts.insert(0, Taken(verdict, text))
        return combined(parts)._replace(counts=counts)

    def _trusts(self, kind: Kind) -> bool:
        return kind not in self._proofs or self._proofs[kind].is_direct

    def _is_counted(self, kind: Kind) -> bool:
        if kind in self._proofs:
            counts = self._proofs[kind].runs[AS_SET].counts
            return bool(counts and counts.verdict)
        return kind.call not in self._driver.library.flavour.uncounted

    def _uncounted(self, kind: Kind, moved: int) -> Taken:
        """A probe that bounced speaks for the run. One that did not needs a second witness."""
        library, proof = self._driver.library, self._proofs.get(kind)
        why = self._tally.blind or f"{library} counted no {kind.call} call for that GPU"
        if not proof:
            return Taken(Verdict.UNPROVEN, why)
        if not proof.is_direct:
            return Taken(proof.verdict, _probed(kind, proof))
        verdict, text = self._second_witness(kind, moved)
        return Taken(verdict, f"{why}, a probe of such a {kind.verb} was direct, and {text}")

    def _second_witness(self, kind: Kind, moved: int) -> tuple[Verdict, str]:
        total, direct, posix = self._tally.batches()
        if kind.call == "batch" and total and (posix or direct == total):
            text = f"{posix} of the process's {total} entries took the POSIX path"
            return Verdict.MIXED if posix else Verdict.DIRECT, text
        if self._cannot_bounce():
            return Verdict.DIRECT, "compatibility mode is forbidden"
        now = nvidia_fs_mib()
        if now is not None and self._mib is not None:
            mib = now - self._mib
            covers = mib > 0 and 0 < moved >> 20 <= mib + 1  # it counts whole MiB
            text = f"nvidia-fs counted {mib} MiB for the run's {moved >> 20}"
            return Verdict.DIRECT if covers else Verdict.UNPROVEN, text
        cure = "forbid compatibility mode, or set nvidia-fs's rw_stats_enabled=1"
        return Verdict.UNPROVEN, f"nothing watched the run itself: {cure}"

    def _cannot_bounce(self) -> bool:
        flavour = self._driver.library.flavour
        if flavour is HIPFILE:
            return os.environ.get("HIPFILE_ALLOW_COMPAT_MODE", "").lower() == "false"
        properties = self._driver.properties()
        is_forbidden = properties is not None and not properties.compatibility_allowed
        return is_forbidden and not settings.bounces_small_transfers()


def _probed(kind: Kind, proof: Proof) -> str:
    return f"the probe of the {kind} was {proof.verdict.value}, since {proof.evidence}"
