"""A run in the formats that other tools read: JUnit XML and CSV."""

import csv
import io
from collections.abc import Iterable
from xml.etree import ElementTree

from tutti_qual.reports.answer import UNFINISHED
from tutti_qual.reports.facts import facts_of
from tutti_qual.reports.model import HostRecord, Measurement, Result, RunRecord, count
from tutti_qual.reports.text import headline

_ELEMENT = {"failed": "failure", "not_run": "error", "skipped": "skipped", "waived": "skipped"}
_COLUMNS = (
    "target",
    "name",
    "value",
    "unit",
    "spread",
    "limit_min",
    "limit_max",
    "emulated",
    "test",
)


def junit_xml(run: RunRecord) -> str:
    """One suite per host. Every case names its host and drive, as viewers merge equal names."""
    root = ElementTree.Element("testsuites", name="tutti-qual")
    root.extend(_suite(host, run.finished) for host in run.hosts.values())
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _suite(host: HostRecord, finished: bool) -> ElementTree.Element:
    results = host.results_with_cause()
    if not finished and host.verdict == "pass":
        results.append(Result("run::completed", None, "", "not_run", UNFINISHED))
    counts = count(results)
    suite = ElementTree.Element(
        "testsuite",
        name=host.name,
        hostname=host.name,
        tests=str(len(results)),
        failures=str(counts["failed"]),
        errors=str(counts["not_run"]),
        skipped=str(counts["skipped"] + counts["waived"]),
        time=f"{sum(result.duration for result in results):.3f}",
    )
    properties = ElementTree.SubElement(suite, "properties")
    for key, value in facts_of(host, finished).items():
        ElementTree.SubElement(properties, "property", name=key, value=value)
    suite.extend(_case(host.name, result) for result in results)
    return suite


def _case(host: str, result: Result) -> ElementTree.Element:
    path, _, name = result.id.partition("::")
    place = " ".join(filter(None, [host, result.target, "emulated" * result.emulated]))
    case = ElementTree.Element(
        "testcase",
        classname=f"{host}.{path.removesuffix('.py').replace('/', '.')}",
        name=f"{name or path} [{place}]",
        time=f"{result.duration:.3f}",
    )
    if tag := _ELEMENT.get(result.outcome):
        kind = result.category if result.outcome == "failed" else result.outcome
        child = ElementTree.SubElement(case, tag, type=kind, message=headline(result.reason, 1000))
        child.text = result.detail or result.reason
    if result.flaky:
        failures = (each.reason for each in result.attempts if each.outcome != "passed")
        text = "\n".join(["flaky: it failed in an earlier run into this folder", *failures])
        ElementTree.SubElement(case, "system-out").text = text
    return case


def measurements_csv(rows: Iterable[tuple[str, Measurement]]) -> str:
    """Rows of a host's name and one of its measurements."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["host", *_COLUMNS])
    for host, measurement in rows:
        writer.writerow(map(_cell, [host, *(getattr(measurement, name) for name in _COLUMNS)]))
    return text.getvalue()


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
