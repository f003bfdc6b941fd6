"""Writes everything in a run's folder that follows from its verdict."""

import os
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tutti_native.errors import QualError
from tutti_qual.reports import layout, twins
from tutti_qual.reports.allure_results import AllureResults
from tutti_qual.reports.answer import answer_for
from tutti_qual.reports.charts import Bar, bar_chart, rounds_chart
from tutti_qual.reports.differences import Fleet, study
from tutti_qual.reports.exports import junit_xml, measurements_csv
from tutti_qual.reports.facts import facts_of
from tutti_qual.reports.generator import find_generator, generate
from tutti_qual.reports.history import carry_history
from tutti_qual.reports.matrix_page import render_matrix
from tutti_qual.reports.model import HostRecord, Key, Measurement, RunRecord
from tutti_qual.reports.ocp import ocp_stream
from tutti_qual.reports.overview import render_overview
from tutti_qual.reports.rows import row_of
from tutti_qual.reports.sheet import render_sheet
from tutti_qual.reports.text import write_whole

_MOST_GENERATORS = 8  # each is a JVM of some hundred MiB


def publish(folder: Path, run: RunRecord, *, html: bool) -> None:
    """Hosts that already have a report keep it, so a rerun pays only for what it changed."""
    rows = ((host.name, each) for host in run.hosts.values() for each in host.measurements)
    write_whole(folder / layout.MEASUREMENTS, measurements_csv(rows))
    write_whole(folder / layout.JUNIT, junit_xml(run))
    fleet = write_pages(folder, run)
    due = [host for host in run.hosts.values() if not (folder / host.name / layout.REPORT).exists()]
    slow = {(each.host, each.measurement) for each in twins.standings(run) if each.slow}
    for host in due:
        _complete_results(folder, host, slow, run.finished)
    if html and due:
        try:
            _generate_reports(folder, due, run.finished)
        except QualError as error:
            raise QualError(
                f"{error}\nThe verdict and {folder / layout.INDEX} are written. "
                f"`tutti-qual report {folder}` adds the hosts' Allure reports."
            ) from None
        finally:
            _write_sheets(folder, run, fleet, due)


def write_pages(folder: Path, run: RunRecord) -> Fleet:
    """All of them, since one host's new results can make another the odd one out."""
    fleet = study(run)
    for name, host in run.hosts.items():
        (folder / name).mkdir(exist_ok=True)
        stream = ocp_stream(host, run.finished, fleet.differences[name])
        write_whole(folder / name / layout.OCP, stream)
        if page := render_matrix(host):
            write_whole(folder / name / layout.MATRIX, page)
    _write_sheets(folder, run, fleet, run.hosts.values())
    built = {name: os.listdir(folder / name) for name in ("", *run.hosts)}
    write_whole(folder / layout.INDEX, render_overview(run, folder.name, (), built, fleet))
    return fleet


def _write_sheets(folder: Path, run: RunRecord, fleet: Fleet, hosts: Iterable[HostRecord]) -> None:
    for host in hosts:
        files = os.listdir(folder / host.name)
        row = row_of(host, run.finished, fleet.differences[host.name], files)
        write_whole(folder / host.name / layout.INDEX, render_sheet(row, folder.name, files))


def _complete_results(
    folder: Path, host: HostRecord, slow: set[tuple[str, Measurement]], finished: bool
) -> None:
    allure = AllureResults(folder / host.name / layout.ALLURE_RESULTS, host.name)
    for result in host.results_with_cause():
        if not allure.agrees_with(result):
            allure.write(result, {}, {})
        if rounds := result.rounds:
            allure.attach(result.key, "rounds", rounds_chart(rounds), "image/svg+xml", "svg")
            listed = "\n".join(rounds.deviations)
            allure.attach(
                result.key, "deviations from SNIA's procedure", listed, "text/plain", "txt"
            )
    measured: dict[Key, list[Bar]] = defaultdict(list)
    for each in host.measurements:
        measured[each.test, each.target].append(Bar(each.name, each, (host.name, each) in slow))
    for key, bars in measured.items():
        for unit in dict.fromkeys(bar.measurement.unit for bar in bars):
            chart = bar_chart([bar for bar in bars if bar.measurement.unit == unit])
            allure.attach(key, f"chart ({unit})", chart, "image/svg+xml", "svg")
        table = measurements_csv((host.name, bar.measurement) for bar in bars)
        allure.attach(key, "measurements", table, "text/csv", "csv")
    allure.describe(host, facts_of(host, finished))
    carry_history(folder, host)


def _generate_reports(folder: Path, hosts: list[HostRecord], finished: bool) -> None:
    launcher = find_generator()

    def build(host: HostRecord) -> None:
        place = folder / host.name
        answer = answer_for(host, finished)
        title = f"Host {host.name}: {answer.verdict}" + " (emulated)" * host.emulated
        title += f", levels met on hardware: {', '.join(answer.signable) or 'none'}"
        generate(launcher, place / layout.ALLURE_RESULTS, place / layout.REPORT, title)

    pool = ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MOST_GENERATORS))
    try:
        errors = [job.exception() for job in [pool.submit(build, host) for host in hosts]]
    finally:
        pool.shutdown(cancel_futures=True)
    if error := next(filter(None, errors), None):
        raise error
