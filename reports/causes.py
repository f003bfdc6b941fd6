"""Why hosts fall short: each cause once, with its hosts and its next step."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tutti_native.errors import DATA_CORRUPTION, HOST_SETUP, KERNEL_DEFECT, LIMIT_MISSED
from tutti_qual.reports.answer import UNFINISHED, Answer
from tutti_qual.reports.defects import catalogue, findings
from tutti_qual.reports.model import Difference, HostRecord, Result, split_parts
from tutti_qual.reports.text import headline

_CORRUPT, _FAILED, _LOST, _KNOWN, _NOT_RUN, _REMARK = range(6)
_TONES = {_LOST: "incomplete", _NOT_RUN: "incomplete", _REMARK: "remark"}
# A message gives the cause and then the next step, which is a cure or an order.
_STEP = re.compile(
    r"\sCure: |(?<=[.)])\s+(?=(Add|Ask|Build|Check|Choose|Close|Compare|Correct|Did you|Give|Have"
    r"|Install|Let|Load|Look|Make|Mark|Mend|Mount|Move|Name|Pass|Raise|Reboot|Rebuild|Remove|Repair"
    r"|Replace|Reseat|Run|See|Select|Set|Start|Stop|Try|Turn|Unload|Unmount|Update|Use|Wait) )"
)
_USUAL_STEPS = {
    DATA_CORRUPTION: "Keep the host out of service until it is known what damaged the data.",
    KERNEL_DEFECT: "Read the kernel log in the host's Allure report, and reboot before a new run.",
    LIMIT_MISSED: "Check the device's link, firmware and temperature, or correct the limit.",
    HOST_SETUP: "Run `tutti-qual doctor` for the host, mend what it finds, and repeat the run.",
}
_READ_IT = "Read the whole failure on the host's page. Mend it, or waive the test with a reason."
_RUN_IT = "Once that is mended, `tutti-qual run --resume` with this folder runs what is missing."
_VARIES = re.compile(r"(?<!\S)(?<!Xid )(?=\S*\d)\S+")  # an address, a serial or a figure
_STATUS = re.compile(r"^(?:(\S+(?: \S+)?) )?problem: ")  # the doctor's, after any subject
_LONGEST = 400


@dataclass(frozen=True)
class Cause:
    """`text` and `step` are the first host's. `hosts` has each one's own words."""

    key: tuple[object, ...]
    rank: int
    label: str
    text: str
    step: str = ""
    defect: str = ""
    hosts: dict[str, list[str]] = field(default_factory=dict)
    tests: list[Result] = field(default_factory=list)

    @property
    def tone(self) -> str:
        return _TONES.get(self.rank, "fail")

    @property
    def varies(self) -> bool:
        return any(texts != [self.text] for texts in self.hosts.values())


def merged(causes: Iterable[Cause]) -> list[Cause]:
    """The gravest first, and among equals the one that most hosts have."""
    found: dict[tuple[object, ...], Cause] = {}
    for cause in causes:
        if cause.key not in found:
            found[cause.key] = replace(cause, hosts={}, tests=[])
        whole = found[cause.key]
        whole.tests.extend(cause.tests)
        for host, texts in cause.hosts.items():
            whole.hosts.setdefault(host, []).extend(texts)
    for cause in found.values():
        cause.hosts.update({host: [*dict.fromkeys(texts)] for host, texts in cause.hosts.items()})
    order = {defect.name: n for n, defect in enumerate(catalogue())} if found else {}
    return sorted(found.values(), key=lambda x: (x.rank, order.get(x.defect, 0), -len(x.hosts)))


def causes_of(host: HostRecord, answer: Answer, finished: bool) -> list[Cause]:
    found = [*_failures(host)]
    if host.cause:
        found.append(_cause(host, _LOST, "ended early", host.cause, _RUN_IT))
    elif not finished:
        step = "Complete it with `tutti-qual run --resume` and this folder."
        found.append(_cause(host, _LOST, "ended early", UNFINISHED, step))
    is_stopped = bool(found)
    for result in host.results.values():
        # Without a category of its own, it only follows from what stopped the host.
        is_own = result.reason != host.cause and (result.category or not is_stopped)
        if result.outcome == "not_run" and is_own:
            found.append(_cause(host, _NOT_RUN, "not run", result.reason, _RUN_IT, result))
    return merged([*(found or _gaps(host, answer)), *_unheeded(host)])


def differences_of(hosts: Mapping[str, Sequence[Difference]]) -> list[Cause]:
    """Hosts that are set up in the same other way share an entry."""
    return merged(
        Cause(key, _REMARK, each.kind, each.text, hosts={host: [each.text]})
        for host, differences in hosts.items()
        for each in differences
        for key in [(each.name, each.value, each.usual, each.kind == "measurement" and host)]
    )


def _cause(
    host: HostRecord, rank: int, label: str, message: str, step: str, test: Result | None = None
) -> Cause:
    text = message.strip()
    if given := _STEP.search(text):
        text, step = text[: given.start()], headline(text[given.end() :], _LONGEST)
    first, _, rest = text.partition("\n")
    text = first + f" {headline(rest)}" * (first.endswith(":") or "kernel reported" in first)
    text = headline(_STATUS.sub(lambda found: f"{found[1]}: " * bool(found[1]), text), _LONGEST)
    general = re.sub(rf"(?<!\w){re.escape(host.name)}(?!\w)", "0", text)
    # A bare assertion reads the same in any test.
    where = test.id.partition("[")[0] if test and re.search(r"\bassert\b", text) else ""
    # Damaged data is one cause, whichever test came upon it.
    key = (rank,) if rank == _CORRUPT else (rank, label, _VARIES.sub("0", general), where)
    if test and test.target and test.target not in text and test.outcome == "failed":
        text = f"{test.target}: {text}"
    return Cause(key, rank, label, text, step, "", {host.name: [text]}, [test] if test else [])


def _failures(host: HostRecord) -> Iterator[Cause]:
    found = findings(host.results.values())
    for result, reason in found.new:
        rank = _CORRUPT if result.category == DATA_CORRUPTION else _FAILED
        step = _USUAL_STEPS.get(result.category, _READ_IT)
        for part in split_parts(reason):
            yield _cause(host, rank, result.category or "failure", part, step, result)
    for defect, results in found.known.items():
        text, step = (
            f"{defect.name}: {defect.meaning}",
            f"In the module, {' or '.join(defect.cures)}.",
        )
        hosts = {host.name: [text]}
        yield Cause(
            (defect.name,), _KNOWN, defect.severity, text, step, defect.name, hosts, results
        )


def _gaps(host: HostRecord, answer: Answer) -> Iterator[Cause]:
    """What is lacking on a host where nothing went wrong."""
    unmet = [name for name in host.asked if not answer.levels[name].met]
    if host.shortfall and not unmet:
        yield _cause(host, _NOT_RUN, "not tested", host.shortfall, _RUN_IT)
    elif answer.state == "unqualified":
        unmet = [*answer.levels][:1]
    for name in unmet:
        level = answer.levels[name]
        step = f"Run `{level.command}`."
        yield _cause(host, _NOT_RUN, f"{name} is not met", level.missing[0], step)


def _unheeded(host: HostRecord) -> Iterator[Cause]:
    """The doctor's problems that bore on no selected test."""
    judged = "\n".join(x.reason for x in host.results.values() if x.outcome == "failed")
    for key, text in host.environment.items():
        if key.startswith("doctor: ") and text.startswith("problem: ") and text not in judged:
            message = f"{key.removeprefix('doctor: ')}: {text.removeprefix('problem: ')}"
            label = f"{HOST_SETUP}, which failed no test"
            yield _cause(host, _REMARK, label, message, _USUAL_STEPS[HOST_SETUP])
