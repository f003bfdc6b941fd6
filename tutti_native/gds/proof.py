"""Which path a read takes. Right data and a success code say nothing about that."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path

from tutti_native.gds.files import Scratch
from tutti_native.gds.flavours import FLAVOURS, HIPFILE, Flavour
from tutti_native.gds.preconditions import Precondition, Survey
from tutti_native.gds.probe import Observation, Subject, observe
from tutti_native.gds.verify import fresh_data

# Above any size under which a library prefers the POSIX path, and within muFile's limit.
_READ_BYTES = 8 << 20
AS_SET, FORCED, STRICT = "as configured", "compatibility forced", "compatibility forbidden"


class Verdict(Enum):
    DIRECT = "direct"
    BOUNCED = "bounced"
    UNPROVEN = "unproven"


@dataclass(frozen=True)
class Proof:
    verdict: Verdict
    evidence: str
    runs: Mapping[str, Observation]
    missing: tuple[Precondition, ...] = ()

    @property
    def read_works(self) -> bool:
        return not self.runs[AS_SET].error

    def __str__(self) -> str:
        text = f"{self.verdict.value}: {self.evidence}."
        for heading, met in (("Missing", False), ("Unconfirmed", None)):
            if listed := [str(each) for each in self.missing if each.met is met]:
                text += f" {heading}: {'; '.join(listed)}."
        if self.verdict is Verdict.BOUNCED and not self.missing:
            text += " Every known precondition is met: see the library's log, the IOMMU and ACS."
        return text


def prove(folder: Path, profile: str, index: int = 0, library: str = "", skew: int = 0) -> Proof:
    """The path of an aligned read from a file in `folder` into a registered buffer."""
    flavour = FLAVOURS[library or profile]
    with Scratch(folder, _READ_BYTES) as scratch:
        subject = Subject(str(scratch.file(fresh_data(_READ_BYTES))), profile, index, library, skew)
        runs = {AS_SET: observe(subject)}
        if not runs[AS_SET].error and flavour.variables:
            # Where a refusal is the only sign of a bounce, the control must draw one.
            has_counters = runs[AS_SET].counts is not None
            runs[FORCED] = observe(subject, flavour.compatibility(allow=has_counters, force=True))
            forbidden = {f"{flavour.variables}_ALLOW_COMPAT_MODE": "false"}
            runs[STRICT] = observe(subject, forbidden)
    proof = Proof(*judge(flavour, runs), runs)
    if proof.verdict is Verdict.DIRECT:
        return proof
    found = [*Survey(flavour.profile).all(folder), *_seen_by_library(flavour, runs[AS_SET], skew)]
    return replace(proof, missing=tuple(each for each in found if not each.met))


def judge(flavour: Flavour, runs: Mapping[str, Observation]) -> tuple[Verdict, str]:
    seen = runs[AS_SET]
    if seen.error:
        return Verdict.UNPROVEN, f"no read succeeded: {seen.error.rstrip('.')}"
    if seen.counts is not None:
        return _by_counters(seen, runs[FORCED], runs[STRICT])
    if flavour is HIPFILE:
        return _by_refusal(runs[FORCED], runs[STRICT])
    return Verdict.UNPROVEN, f"{seen.library} has no counters that tell the paths apart"


def _by_counters(
    seen: Observation, forced: Observation, strict: Observation
) -> tuple[Verdict, str]:
    counts, control = seen.counts, forced.counts
    assert counts is not None
    text = f"{seen.library} counted {counts}"
    if forced.error or not control or not control.posix or control.p2p or control.nvfs:
        gave = forced.error or control
        return Verdict.UNPROVEN, f"{text}, but the control, with {FORCED}, gave: {gave}"
    if counts.posix:
        return Verdict.BOUNCED, text
    if not counts.p2p + counts.nvfs:
        return Verdict.UNPROVEN, text
    if strict.error:
        return Verdict.UNPROVEN, f"{text}, but with {STRICT}, {strict.error}"
    return Verdict.DIRECT, f"{text}; with {FORCED}, {control}"


def _by_refusal(forced: Observation, strict: Observation) -> tuple[Verdict, str]:
    """Sound only for hipFile, whose synchronous reads never bounce when that is forbidden."""
    if not forced.refused:
        gave = forced.error or "a successful read"
        return Verdict.UNPROVEN, f"the control, with both paths forbidden, gave: {gave}"
    if strict.error:
        verdict = Verdict.BOUNCED if strict.refused else Verdict.UNPROVEN
        return verdict, f"with {STRICT}, {strict.error}"
    return Verdict.DIRECT, f"{strict.library} read it with {STRICT}, and refused the control"


def _seen_by_library(flavour: Flavour, seen: Observation, skew: int) -> list[Precondition]:
    found = []
    if seen.reports_nvme is False and flavour is not HIPFILE:
        text = "the library reports it neither through nvidia-fs nor through P2PDMA"
        cure = "nvidia-fs also needs the NVMe driver that is patched for it"
        found.append(Precondition("NVMe support", False, text, cure))
    if skew or (seen.counts and seen.counts.unaligned):
        cure = "keep the offset, size and address multiples of 4 KiB"
        found.append(Precondition("alignment", False, "the read was unaligned", cure))
    return found
