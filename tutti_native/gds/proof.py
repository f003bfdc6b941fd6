"""Which path a transfer takes. Right data and a success code say nothing about that."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from tutti_native.accel.detect import PROBE_SECONDS
from tutti_native.gds import log, settings
from tutti_native.gds.files import Scratch
from tutti_native.gds.flavours import CUFILE, FLAVOURS, HIPFILE, Flavour
from tutti_native.gds.kinds import PROBE_MIB, Kind
from tutti_native.gds.kinds import Verdict as Verdict
from tutti_native.gds.preconditions import Precondition, Survey
from tutti_native.gds.probe import Case, Observation, Subject, observe_each
from tutti_native.gds.verify import fresh_data

_SECONDS_A_CASE = 1
AS_SET, FORCED, STRICT = "as configured", "compatibility forced", "compatibility forbidden"
_WORST_FIRST = (Verdict.BOUNCED, Verdict.UNPROVEN, Verdict.DIRECT)
Judgement = tuple[Verdict, str]


@dataclass(frozen=True)
class Proof:
    verdict: Verdict
    evidence: str
    runs: Mapping[str, Observation]
    missing: tuple[Precondition, ...] = ()

    @property
    def is_direct(self) -> bool:
        return self.verdict is Verdict.DIRECT

    @property
    def read_works(self) -> bool:
        """Or the write, if it is the proof of one."""
        return not self.runs[AS_SET].error

    @property
    def rank(self) -> tuple[bool, int]:
        """The worst is the least: a transfer that failed, and then one that bounced."""
        return self.read_works, _WORST_FIRST.index(self.verdict)

    def __str__(self) -> str:
        text = f"{self.verdict.value}: {self.evidence}."
        for heading, met in (("Missing", False), ("Unconfirmed", None)):
            if listed := [str(each) for each in self.missing if each.met is met]:
                text += f" {heading}: {'; '.join(listed)}."
        if self.verdict is Verdict.BOUNCED and not self.missing:
            text += " Every known precondition is met: see the library's log, the IOMMU and ACS."
        return text


def summary(proofs: Mapping[Kind, Proof]) -> str:
    """The worst proof, and the kinds that have each verdict unless all agree."""
    by_verdict = {
        verdict: kinds
        for verdict in _WORST_FIRST
        if (kinds := [kind for kind, proof in proofs.items() if proof.verdict is verdict])
    }
    text = str(min(proofs.values(), key=lambda proof: proof.rank))
    if len(by_verdict) == 1:
        return text + f" This holds for {len(proofs)} kinds of transfer." * (len(proofs) > 1)
    lists = (
        f"{x.value.capitalize()}: {', '.join(map(str, its))}." for x, its in by_verdict.items()
    )
    return " ".join([text, *lists])


def prove(folder: Path, profile: str, index: int = 0, library: str = "", skew: int = 0) -> Proof:
    """The path of an aligned read from a file in `folder` into a registered buffer."""
    return prove_each([Kind()], folder, profile, index, library, skew)[Kind()]


def prove_each(
    kinds: Sequence[Kind],
    folder: Path,
    profile: str,
    index: int = 0,
    library: str = "",
    skew: int = 0,
) -> dict[Kind, Proof]:
    """Kinds that the library has no call for are left out."""
    return prove_in([folder], kinds, Subject("", profile, index, library, skew))[folder]


def prove_in(
    folders: Sequence[Path], kinds: Sequence[Kind], subject: Subject
) -> dict[Path, dict[Kind, Proof]]:
    """The folders share their processes, since starting a GPU's driver takes seconds."""
    flavour = FLAVOURS[subject.library or subject.profile]
    with ExitStack() as stack:
        scratches = {x: stack.enter_context(Scratch(x, 2 * PROBE_MIB << 20)) for x in folders}
        paths = {str(its.file(fresh_data(PROBE_MIB << 20))): x for x, its in scratches.items()}
        cases = tuple((path, kind) for kind in kinds for path in paths)
        runs = _observe_each_way(flavour, replace(subject, cases=cases))
    surveys = {folder: Survey(flavour.profile).all(folder) for folder in folders}
    proofs: dict[Path, dict[Kind, Proof]] = {folder: {} for folder in folders}
    for path, kind in (case for case in cases if runs[AS_SET][case].applies):
        own = {name: run[path, kind] for name, run in runs.items() if (path, kind) in run}
        proof = Proof(*judge(flavour, own, kind), own)
        if not proof.is_direct:
            found = [*surveys[paths[path]], *_seen_by_library(flavour, own[AS_SET], subject.skew)]
            proof = replace(proof, missing=tuple(each for each in found if not each.met))
        proofs[paths[path]][kind] = proof
    return proofs


def _observe_each_way(flavour: Flavour, subject: Subject) -> dict[str, dict[Case, Observation]]:
    timeout = PROBE_SECONDS + _SECONDS_A_CASE * len(subject.cases)
    runs = {AS_SET: observe_each(subject, timeout=timeout)}
    working = {case: seen for case, seen in runs[AS_SET].items() if not seen.error}
    if not working or not flavour.variables:
        return runs
    # Where a refusal is the only sign of a bounce, the control must draw one.
    has_witness = flavour is CUFILE or all(seen.counts is not None for seen in working.values())
    for name, allow, force in ((FORCED, has_witness, True), (STRICT, False, False)):
        environment = flavour.compatibility(allow=allow, force=force)
        with tempfile.NamedTemporaryFile(prefix="tutti-qual-cufile-") as file:
            if flavour is CUFILE:
                changes = {"allow_compat_mode": allow, "force_compat_mode": force}
                environment |= settings.changed(Path(file.name), **changes)
            runs[name] = observe_each(replace(subject, cases=(*working,)), environment, timeout)
    return runs


def judge(flavour: Flavour, runs: Mapping[str, Observation], kind: Kind | None = None) -> Judgement:
    seen, kind = runs[AS_SET], kind or Kind()
    if seen.error:
        ending = f" ({seen.ending})" * bool(seen.ending)
        return Verdict.UNPROVEN, f"no {kind.verb} succeeded: {seen.error.rstrip('.')}{ending}"
    if kind.call == "stream" and seen.version < flavour.streams_bounce_before:
        return Verdict.BOUNCED, f"{seen.library} bounces every call on a stream"
    if seen.counts and seen.counts.verdict:
        return _by_counters(seen, runs[FORCED], runs[STRICT])
    why = seen.blind or f"{seen.library} counted no {kind.call} call for that GPU"
    if flavour is CUFILE:
        verdict, text = _by_log(seen, runs[FORCED], runs[STRICT], kind)
        return verdict, f"{why}, and {text}"
    if flavour is HIPFILE and seen.counts is None:
        return _by_refusal(runs[FORCED], runs[STRICT], kind)
    return Verdict.UNPROVEN, why


def _by_counters(seen: Observation, forced: Observation, strict: Observation) -> Judgement:
    counts, control = seen.counts, forced.counts
    assert counts is not None
    text = f"{seen.library} counted {counts}"
    if seen.logged_bounce:
        return Verdict.BOUNCED, text + ", but its log shows the POSIX path" * (not counts.posix)
    if forced.error or not control or not control.posix or control.p2p or control.nvfs:
        gave = forced.error or control
        return Verdict.UNPROVEN, f"{text}, but the control, with {FORCED}, gave: {gave}"
    if counts.posix:
        return Verdict.BOUNCED, text
    if counts.routed:
        return Verdict.UNPROVEN, f"{text}, and a dynamic route may lead through host memory"
    if strict.error:
        return Verdict.UNPROVEN, f"{text}, but with {STRICT}, {strict.error}"
    return Verdict.DIRECT, f"{text}; with {FORCED}, {control}"


def _by_log(seen: Observation, forced: Observation, strict: Observation, kind: Kind) -> Judgement:
    """cuFile has settings that bounce even where that is forbidden, so success is not enough."""
    refusal = f"with {STRICT}, {strict.error}"
    if seen.logged_bounce:
        return Verdict.BOUNCED, "its log shows the POSIX path" + f"; {refusal}" * strict.refused
    if strict.error:
        # A log that shows the control's bounce, and none here, contradicts the refusal.
        is_sure = strict.refused and not forced.logged_bounce
        return Verdict.BOUNCED if is_sure else Verdict.UNPROVEN, refusal
    if forced.error or not forced.logged_bounce:
        gave = forced.error or "no sign of a bounce in the log"
        return Verdict.UNPROVEN, f"the control, with {FORCED}, gave: {gave}"
    if strict.may_bounce is not False:
        return Verdict.UNPROVEN, "it ignored the setting that forbids compatibility mode"
    text, mib = f"it works with {STRICT}, and logs a bounce only with {FORCED}", seen.nvidia_fs_mib
    if mib is None:
        return Verdict.DIRECT, text
    verdict = Verdict.DIRECT if mib >= kind.mib else Verdict.UNPROVEN
    return verdict, f"{text}; nvidia-fs counted {mib} of its {kind.mib} MiB"


def _by_refusal(forced: Observation, strict: Observation, kind: Kind) -> Judgement:
    """Sound only for hipFile, which never bounces when that is forbidden."""
    if not forced.refused:
        gave = forced.error or "a successful transfer"
        return Verdict.UNPROVEN, f"the control, with both paths forbidden, gave: {gave}"
    if strict.error:
        verdict = Verdict.BOUNCED if strict.refused else Verdict.UNPROVEN
        return verdict, f"with {STRICT}, {strict.error}"
    did = "wrote" if kind.writes else "read"
    return Verdict.DIRECT, f"{strict.library} {did} it with {STRICT}, and refused the control"


def _seen_by_library(flavour: Flavour, seen: Observation, skew: int) -> list[Precondition]:
    found = []
    if seen.reports_nvme is False and flavour is not HIPFILE:
        text = "the library reports it neither through nvidia-fs nor through P2PDMA"
        cure = "nvidia-fs also needs the NVMe driver that is patched for it"
        found.append(Precondition("NVMe support", False, text, cure))
    if complaints := log.complaints(seen.log):
        found.append(Precondition("cuFile's log", None, f"it says {' / '.join(complaints)}"))
    if skew or (seen.counts and seen.counts.unaligned):
        cure = "keep the offset, size and address multiples of 4 KiB"
        found.append(Precondition("alignment", False, "the transfer was unaligned", cure))
    return found
