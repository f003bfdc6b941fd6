"""One host as the pages show it."""

from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from urllib.parse import quote

from tutti_qual.reports import archive, layout
from tutti_qual.reports.answer import Answer, answer_for
from tutti_qual.reports.causes import Cause, causes_of
from tutti_qual.reports.culprit import attributed
from tutti_qual.reports.model import Difference, HostRecord, Result, count
from tutti_qual.reports.parts import DRIVE, GPU, Parts


@dataclass(frozen=True)
class Cell:
    """One subject on one host."""

    verdict: str
    counts: dict[str, int]
    emulated: int


@dataclass(frozen=True)
class Row:
    host: HostRecord
    verdict: str
    link: str  # from the run's folder to the host's page, if that was built
    why: str
    cells: dict[str, Cell]
    gpus: Counter[str]
    drives: Counter[tuple[str, str]]  # model and firmware
    groups: dict[str, dict[tuple[str, str], list[Result]]]  # by outcome, then category and reason
    answer: Answer = field(default_factory=lambda: answer_for(HostRecord("", 0), False))
    causes: Sequence[Cause] = ()
    differences: Sequence[Difference] = ()
    archives: dict[str, str] = field(default_factory=dict)  # those that are there, with labels

    @property
    def build(self) -> str:
        """Its devices, kernel and module in one line."""
        drives = {f"{model} {firmware}".strip(): n for (model, firmware), n in self.drives.items()}
        words = [f"{n} x {model}" for model, n in (*self.gpus.items(), *drives.items()) if model]
        facts = self.host.environment
        words += [f"{x} {facts[x].partition(',')[0]}" for x in ("kernel", "module") if x in facts]
        return ", ".join(words)

    @property
    def retried(self) -> list[Result]:
        """An earlier attempt ended otherwise."""
        results = self.host.results.values()
        return [x for x in results if any(each.outcome != x.outcome for each in x.attempts)]


def link_to(host: str, file: str) -> str:
    return f"./{quote(host, safe='')}/{file}"


def row_of(
    host: HostRecord, finished: bool, differences: Sequence[Difference], files: Container[str]
) -> Row:
    """`files` are those in the host's folder."""
    answer, parts = answer_for(host, finished), Parts(host)
    causes = causes_of(host, answer, finished)
    groups: dict[str, dict[tuple[str, str], list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in host.results.values():
        if result.outcome != "passed":
            groups[result.outcome][result.category, result.reason].append(result)
    page = next((file for file in (layout.INDEX, layout.REPORT) if file in files), "")
    return Row(
        host,
        answer.verdict,
        page and link_to(host.name, page),
        causes[0].text if causes else "",
        _cells(host),
        Counter(part.model for part in parts.of(GPU)),
        Counter((part.model, part.facts.get("firmware", "")) for part in parts.of(DRIVE)),
        dict(groups),
        answer,
        causes,
        differences,
        {file: label for file, label in archive.links(host).items() if file in files},
    )


def _cells(host: HostRecord) -> dict[str, Cell]:
    results, cells = attributed(host), {}
    for subject, verdict in host.subjects.items():
        own = [seen for each in results if (seen := each.seen_from(subject))]
        ran = (each for each in own if each.outcome not in ("skipped", "not_run"))
        cells[subject] = Cell(verdict, count(own), sum(each.emulated for each in ran))
    return cells
