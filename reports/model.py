"""What a run is made of, and the rules that turn results into verdicts."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tutti_qual.inventory.model import WaiverEntry
from tutti_qual.recorder import NEXT_PART
from tutti_qual.reports.culprit import attributed
from tutti_qual.reports.provenance import Hardware, Invocation
from tutti_qual.reports.rounds import Rounds
from tutti_qual.reports.subjects import SUBJECTS, default_subject

OUTCOMES = ("passed", "failed", "skipped", "waived", "not_run")
SUITES = ("contract", "host", "gpu", "safe", "destructive")
RAN = ("passed", "failed", "waived")
_HARDWARE_SUITES = ("gpu", "safe", "destructive")
_NO_HARDWARE = (
    "tests of a drive or a GPU were selected, and none of them could run here. Name the hardware "
    'with --tgt, --gpu or --inventory, or select -m "host or contract".'
)
GPU_FACT = r"gpu \d+"
_LEADING_FACTS = ("kernel", "module", GPU_FACT, r"\S+ (model|serial|firmware)", "machine")

Key = tuple[str, str | None]  # a test id and its target


def join_parts(parts: Iterable[str]) -> str:
    """One reason from all that went wrong in a test."""
    return NEXT_PART.join(dict.fromkeys(filter(None, parts)))


def split_parts(reason: str) -> list[str]:
    return reason.split(NEXT_PART)


def names_of(test_id: str) -> tuple[str, str]:
    """What a waiver or a defect may call a test: its whole id, or that without its parameters."""
    return test_id, test_id.partition("[")[0]


@dataclass(frozen=True)
class Planned:
    """A test that should run."""

    id: str
    target: str | None
    suite: str
    subject: str = ""
    claims: tuple[str, ...] = ()
    via: str = ""


@dataclass(frozen=True)
class Attempt:
    """How a test ended in an earlier run into the same folder."""

    outcome: str
    reason: str = ""
    category: str = ""


@dataclass(frozen=True)
class Result:
    id: str
    target: str | None
    suite: str
    outcome: str
    reason: str = ""
    category: str = ""
    duration: float = 0.0
    emulated: bool = False
    detail: str = ""  # the long traceback
    subject: str = ""
    claims: tuple[str, ...] = ()  # those of a level that it supports
    attempts: tuple[Attempt, ...] = ()  # oldest first
    blames: tuple[str, ...] = ()  # the subjects at fault, if a device failed under the test
    rounds: Rounds | None = None
    via: str = ""  # the access by which it reached its target
    # By the supervisor's clock, in seconds since 1970. 0 where it has not ended, or is not known.
    started: float = field(default=0.0, compare=False)
    ended: float = field(default=0.0, compare=False)

    def __post_init__(self) -> None:
        # An outcome that no rule counts could hide a failure.
        if self.outcome not in OUTCOMES:
            raise ValueError(f"outcome {self.outcome!r} is not one of {', '.join(OUTCOMES)}")
        if not self.subject:
            object.__setattr__(self, "subject", default_subject(self.id, [self.suite]))

    @property
    def key(self) -> Key:
        return self.id, self.target

    @property
    def seconds_tested(self) -> float:
        """Filling a large drive takes hours, however short the rounds that follow."""
        return self.rounds.window_seconds if self.rounds else self.duration

    @property
    def is_test(self) -> bool:
        """False for what the run itself adds, such as `doctor::iommu`."""
        return "." in self.id.partition("::")[0]

    def seen_from(self, subject: str) -> "Result | None":
        """A test that another subject's device failed says nothing of its own."""
        if subject in (self.blames or (self.subject,)):
            return self
        return replace(self, outcome="not_run") if subject == self.subject else None

    @property
    def flaky(self) -> bool:
        return self.outcome == "passed" and any(x.outcome != "passed" for x in self.attempts)

    def after(self, earlier: "Result | None") -> "Result":
        """This result in place of an earlier run's. Only running the test replaces a failure."""
        if earlier is None:
            return self
        stood_in = self.emulated and not earlier.emulated and self.suite in _HARDWARE_SUITES
        if earlier.outcome == "failed" and (self.outcome not in RAN or stood_in):
            return earlier
        last = [Attempt(earlier.outcome, earlier.reason, earlier.category)] * (
            earlier.outcome in RAN
        )
        return replace(self, attempts=(*earlier.attempts, *last))


@dataclass(frozen=True)
class Measurement:
    name: str
    value: float
    unit: str
    target: str | None
    test: str
    spread: float | None = None  # between repeats, as a fraction of the value
    emulated: bool = False
    limit_min: float | None = None
    limit_max: float | None = None

    @property
    def missed(self) -> bool:
        low = self.limit_min is not None and self.value < self.limit_min
        return low or (self.limit_max is not None and self.value > self.limit_max)


class Difference(NamedTuple):
    """One way in which a host departs from its like."""

    kind: str  # configuration or measurement
    name: str
    device: str | None
    value: str | float
    usual: str | float
    like: int  # how many it was compared with
    text: str
    also: tuple[str, ...] = ()  # the device's other measurements that stand out with it


def count(results: Iterable[Result]) -> dict[str, int]:
    counts = dict.fromkeys(OUTCOMES, 0)
    for result in results:
        counts[result.outcome] += 1
    return counts


def judge(counts: dict[str, int]) -> str:
    if counts["failed"]:
        return "fail"
    return "incomplete" if counts["not_run"] or not counts["passed"] + counts["waived"] else "pass"


def worst(verdicts: Iterable[str]) -> str:
    """The verdict of a whole. A whole with no parts ran nothing, which is not a pass."""
    seen = set(verdicts)
    return "fail" if "fail" in seen else "pass" if seen == {"pass"} else "incomplete"


@dataclass
class HostRecord:
    """All that is known of one host. A planned test is here from the start, as `not_run`."""

    name: str
    started: float
    virtual: bool = False
    results: dict[Key, Result] = field(default_factory=dict)
    measurements: list[Measurement] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    cause: str = ""  # why the host was abandoned
    twin_waiver: str = ""  # the reason of the waiver for a drive that is slower than its twins
    waivers: Mapping[str, WaiverEntry] = field(default_factory=dict)
    inventory: Mapping[str, Any] = field(default_factory=dict)  # its entry, normalised
    invocations: list[Invocation] = field(default_factory=list)  # oldest first
    reached_by: list[str] = field(default_factory=list)  # the options that address this host
    asked: tuple[str, ...] = ()  # the levels that it must meet to pass
    hardware: Hardware = field(default_factory=Hardware)
    needs_hardware: bool = False  # it cannot pass unless a test of a drive or GPU runs
    left_out: dict[Key, tuple[str, ...]] = field(default_factory=dict)  # with their claims
    archives: list[str] = field(default_factory=list)  # the drives that have one for their vendor
    differences: list[Difference] = field(default_factory=list)  # as of the last finished run
    under_way: bool = False  # a run has begun it, and has not made its last checks
    terms: dict[str, str] = field(default_factory=dict)  # what a run that resumes it must share
    stops: list[dict[str, Any]] = field(default_factory=list)  # what its failures forbid that run
    matrices: dict[str, dict[str, Any]] = field(default_factory=dict)  # by the test that made each

    @property
    def counts(self) -> dict[str, int]:
        return count(self.results.values())

    @property
    def verdict(self) -> str:
        return worst([judge(self.counts), "incomplete" if self.shortfall else "pass"])

    @property
    def shortfall(self) -> str:
        """What keeps the host from passing, apart from its tests' outcomes."""
        from tutti_qual.reports.levels import standing

        if self.cause:
            return self.cause
        for name in self.asked:
            if not (level := standing(self, name)).met:
                return f"level {name} is {level}"
        tried = [
            x for x in self.results.values() if x.outcome != "skipped" and (x.is_test or x.suite)
        ]
        if self.needs_hardware and not any(each.suite in _HARDWARE_SUITES for each in tried):
            return _NO_HARDWARE
        return "" if tried else "nothing ran"

    @property
    def subjects(self) -> dict[str, str]:
        """The verdict on each subject that has a test which applies."""
        applying = [each for each in attributed(self) if each.outcome != "skipped"]
        about = {name: [x for each in applying if (x := each.seen_from(name))] for name in SUBJECTS}
        return {name: judge(count(results)) for name, results in about.items() if results}

    @property
    def emulated(self) -> bool:
        """A VM, or a host on which stand-ins ran and no device did."""
        ran = [each for each in self.results.values() if each.outcome not in ("skipped", "not_run")]
        real = any(each.suite in _HARDWARE_SUITES and not each.emulated for each in ran)
        return self.virtual or (not real and any(each.emulated for each in ran))

    @property
    def facts(self) -> dict[str, str]:
        """The environment with what identifies the host first, as pages show only its top."""

        def rank(key: str) -> int:
            matches = (n for n, pattern in enumerate(_LEADING_FACTS) if re.fullmatch(pattern, key))
            return next(matches, len(_LEADING_FACTS))

        return {key: self.environment[key] for key in sorted(self.environment, key=rank)}

    def is_recent(self, result: Result) -> bool:
        """Whether it is from the host's latest run, and not from an earlier one into the folder."""
        return result.ended >= round(self.started, 3)

    def results_with_cause(self) -> list[Result]:
        """For formats that show only tests, where an incomplete host could otherwise look green."""
        results = list(self.results.values())
        if self.verdict == "incomplete" and not self.counts["not_run"]:
            results.append(Result("run::completed", None, "", "not_run", self.shortfall))
        return results


@dataclass
class RunRecord:
    started: float
    finished: bool = False
    hosts: dict[str, HostRecord] = field(default_factory=dict)
    invocation: Invocation | None = None  # the latest

    @property
    def verdict(self) -> str:
        of_hosts = worst(host.verdict for host in self.hosts.values())
        return worst([of_hosts, "pass" if self.finished else "incomplete"])
