"""index.html: every host of a run on one offline page, with the answer first."""

import re
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from statistics import mode
from types import MappingProxyType

from tutti_qual.reports import layout
from tutti_qual.reports.answer import highest
from tutti_qual.reports.causes import differences_of, merged
from tutti_qual.reports.claims import levels
from tutti_qual.reports.differences import Fleet, study
from tutti_qual.reports.histograms import histograms
from tutti_qual.reports.model import RunRecord
from tutti_qual.reports.pages import render
from tutti_qual.reports.rows import Cell, Row, row_of
from tutti_qual.reports.subjects import SUBJECTS
from tutti_qual.reports.text import counted

__all__ = ["Cell", "Row", "render_overview"]

_WORST_FIRST = ("fail", "incomplete", "unqualified", "emulated", "qualified")


def render_overview(
    run: RunRecord,
    name: str,
    linked: Container[str],
    built: Mapping[str, Container[str]] = MappingProxyType({}),
    fleet: Fleet | None = None,
) -> str:
    """`built` has the files of each host's folder, and under "" those of the run's.

    For a host that it lacks, `linked` says whether there is an Allure report.
    """
    fleet = fleet or study(run)
    rows = [
        row_of(host, run.finished, fleet.differences[host.name], files)
        for host in run.hosts.values()
        for files in [built.get(host.name, [layout.REPORT] * (host.name in linked))]
    ]
    rows.sort(key=_place)
    used = {subject for row in rows for subject in row.cells}
    tone, headline = _headline(run, rows)
    values = {
        "run": run,
        "name": name,
        "tone": tone,
        "answer": headline,
        "rows": rows,
        "links": {row.host.name: row.link for row in rows},
        "files": [x for x in layout.RUN_FILES if x != layout.INDEX and x in built.get("", ())],
        "subjects": [subject for subject in SUBJECTS if subject in used],
        "states": Counter(row.answer.state for row in rows),
        "causes": merged(cause for row in rows for cause in row.causes),
        "differences": differences_of({row.host.name: row.differences for row in rows}),
        "groups": _usual_builds(fleet, rows),
        "histograms": histograms(fleet),
    }
    return render("index.html.j2", values)


def _place(row: Row) -> tuple[int, bool, bool, str]:
    natural = re.sub(r"\d+", lambda digits: digits[0].zfill(12), row.host.name)
    return _WORST_FIRST.index(row.answer.state), not row.differences, not row.causes, natural


def _usual_builds(fleet: Fleet, rows: Sequence[Row]) -> dict[str, str]:
    """What most hosts of each group have."""
    builds = {row.host.name: row.build for row in rows}
    return {title: mode(builds[name] for name in names) for title, names in fleet.groups.items()}


def _headline(run: RunRecord, rows: Sequence[Row]) -> tuple[str, str]:
    """By the levels that were asked for, or else by the highest that a host meets."""
    if not rows:
        return "incomplete", "No host was tested"
    if len(rows) == 1:
        return rows[0].answer.state, f"{rows[0].host.name}: {rows[0].answer.headline}"
    tone = rows[0].answer.state
    if not run.finished:
        return tone, "The run did not finish, so no host meets a level"
    met = Counter(level for row in rows for level in row.answer.signable)
    asked = {level for row in rows for level in row.host.asked}
    shown = [x for x in levels() if x in asked] or highest(met)
    if all(row.host.emulated for row in rows):
        passed = sum(row.verdict == "pass" for row in rows)
        return tone, f"{passed} of {len(rows)} hosts passed, in emulation only"
    lines = (
        f"{met[level]} of {counted(len(rows), 'host')} meet{'s' * (met[level] == 1)} {level}"
        for level in shown
    )
    return tone, "; ".join(lines) or "No host meets a level"
