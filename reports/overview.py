"""index.html: every host of a run on one offline page."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from urllib.parse import quote

import jinja2

from tutti_qual.reports import archive, twins
from tutti_qual.reports.charts import Bar, bar_chart, rounds_chart
from tutti_qual.reports.culprit import Sides, side_by_side
from tutti_qual.reports.defects import Defect, Findings, findings
from tutti_qual.reports.facts import provenance_of
from tutti_qual.reports.layout import REPORT
from tutti_qual.reports.levels import Standing, standings
from tutti_qual.reports.model import GPU_FACT, SUITES, HostRecord, Result, RunRecord, count, judge
from tutti_qual.reports.text import counted, figure, headline, moment

_WORST_FIRST = ("fail", "incomplete", "pass")
# Without their addresses, eight GPUs of one kind take one line.
_ADDRESS = re.compile(r",? ?[0-9a-f]+:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")


@dataclass(frozen=True)
class Cell:
    """One suite on one host."""

    verdict: str
    counts: dict[str, int]
    emulated: int


@dataclass(frozen=True)
class Row:
    host: HostRecord
    verdict: str
    link: str
    why: str
    cells: dict[str, Cell]
    gpus: Counter[str]
    drives: Counter[tuple[str, str]]  # model and firmware
    groups: dict[str, dict[tuple[str, str], list[Result]]]  # by outcome, then category and reason
    defects: dict[Defect, list[Result]] = field(default_factory=dict)  # these are not in `groups`
    levels: dict[str, Standing] = field(default_factory=dict)
    retried: list[Result] = field(default_factory=list)  # an earlier attempt ended otherwise
    provenance: dict[str, str] = field(default_factory=dict)
    accesses: list[Sides] = field(default_factory=list)


def render_overview(run: RunRecord, name: str, linked: Container[str]) -> str:
    """`linked` names the hosts that have a report."""
    rows = [_row(host, host.name in linked) for host in run.hosts.values()]
    rows.sort(key=lambda row: (_WORST_FIRST.index(row.verdict), _natural(row.host.name)))
    unqualified = sum(
        row.verdict == "pass" and not any(x.met and not x.emulated for x in row.levels.values())
        for row in rows
    )
    used = {suite for row in rows for suite in row.cells}
    return _template().render(
        run=run,
        name=name,
        rows=rows,
        suites=[suite for suite in SUITES if suite in used] + sorted(used.difference(SUITES)),
        totals=Counter(row.verdict for row in rows),
        any_emulated=any(cell.emulated for row in rows for cell in row.cells.values()),
        unqualified=counted(unqualified, "host") if unqualified else "",
        charts=_charts(run),
    )


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tutti_qual.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(figure=figure, headline=headline, moment=moment)
    environment.filters.update(rounds_chart=rounds_chart)
    environment.globals.update(archives=archive.links)
    return environment.get_template("index.html.j2")


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def _row(host: HostRecord, linked: bool) -> Row:
    suites: dict[str, list[Result]] = defaultdict(list)
    groups: dict[str, dict[tuple[str, str], list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in host.results.values():
        suites[result.suite or ("other" if result.is_test else "set-up")].append(result)
        if result.outcome not in ("passed", "failed"):
            groups[result.outcome][result.category, result.reason].append(result)
    found = findings(host.results.values())
    for result, reason in found.new:
        groups["failed"][result.category, reason].append(result)
    facts = host.environment
    drives = Counter(
        (model, facts.get(key.removesuffix("model") + "firmware", ""))
        for key, model in facts.items()
        if re.fullmatch(r"\S+:\S+ model", key)
    )
    return Row(
        host,
        host.verdict,
        f"./{quote(host.name, safe='')}/{REPORT}" if linked else "",
        _why(host, found),
        {suite: _cell(results) for suite, results in suites.items()},
        Counter(_ADDRESS.sub("", gpu) for key, gpu in facts.items() if re.fullmatch(GPU_FACT, key)),
        drives,
        dict(groups),
        found.known,
        standings(host),
        [x for x in host.results.values() if any(a.outcome != x.outcome for a in x.attempts)],
        provenance_of(host),
        side_by_side(host),
    )


def _cell(results: list[Result]) -> Cell:
    counts = count(results)
    verdict = "skipped" if counts["skipped"] == len(results) else judge(counts)
    ran = (result for result in results if result.outcome not in ("skipped", "not_run"))
    return Cell(verdict, counts, sum(result.emulated for result in ran))


def _why(host: HostRecord, found: Findings) -> str:
    """The first thing that keeps the host from passing."""
    if found.new:
        failed, reason = found.new[0]
        return ": ".join(filter(None, [failed.category, reason]))
    if worst := next(iter(found.known), None):
        others = f" (and {len(found.known) - 1} more)" * (len(found.known) > 1)
        return f"{worst.severity}: {worst.name}{others}"
    results = host.results_with_cause()
    return host.cause or next((each.reason for each in results if each.outcome == "not_run"), "")


def _charts(run: RunRecord) -> list[tuple[str, str, bool]]:
    """Title, SVG and whether it shows trouble, for each figure that something is judged by."""
    slow = {(each.host, each.measurement): each.slow for each in twins.standings(run)}
    series: dict[tuple[str, str], list[Bar]] = defaultdict(list)
    judged = set()
    for host in run.hosts.values():
        for each in host.measurements:
            label = f"{host.name} {each.target or ''}".strip()
            series[each.name, each.unit].append(
                Bar(label, each, slow.get((host.name, each), False))
            )
            limited = each.limit_min is not None or each.limit_max is not None
            if limited or each.name.endswith(twins.COMPARED_SUFFIX):
                judged.add((each.name, each.unit))
    return [
        (f"{name} ({unit})", bar_chart(_lowest_first(bars)), any(map(_troubled, bars)))
        for (name, unit), bars in sorted(series.items(), key=lambda item: item[0])
        if (name, unit) in judged
    ]


def _troubled(bar: Bar) -> bool:
    return bar.slow or bar.measurement.missed


def _lowest_first(bars: Iterable[Bar]) -> list[Bar]:
    return sorted(bars, key=lambda bar: (not _troubled(bar), bar.measurement.value))
