"""Findings as text for a terminal, and as plain data."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from tutti_qual.host.doctor.checks import title
from tutti_qual.host.doctor.finding import Finding, Status
from tutti_qual.inventory.ranges import fold


def _counts(findings: list[tuple[str, Finding]]) -> dict[str, int]:
    seen = Counter(finding.status for _, finding in findings)
    return {status.value: seen[status] for status in Status}


def as_text(findings: list[tuple[str, Finding]]) -> str:
    """The worst come last, where a terminal leaves them in view."""
    lines = []
    for status in reversed(Status):
        for name, finding in findings:
            if finding.status is status:
                lines.append(f"{status.value:8} {title(name, finding)}: {finding.text}")
                lines += [f"{'':8} cure: {finding.cure}"] if finding.cure else []
    lines.append(", ".join(f"{status}: {count}" for status, count in _counts(findings).items()))
    return _harmless(lines)


def fleet_text(hosts: Mapping[str, list[tuple[str, Finding]]], asked: int) -> str:
    """Each finding that is not `ok` once, with its hosts; then the hosts by their worst."""
    where: dict[tuple[str, Finding], list[str]] = defaultdict(list)
    worst: dict[Status, list[str]] = defaultdict(list)
    for host, findings in hosts.items():
        for each in dict.fromkeys(findings):
            where[each].append(host)
        seen = {finding.status for _, finding in findings}
        worst[next((each for each in Status if each in seen), Status.UNKNOWN)].append(host)
    lines = []
    for status in (Status.UNKNOWN, Status.WARNING, Status.PROBLEM):
        for (name, finding), names in where.items():
            if finding.status is status:
                lines.append(f"{status.value:8} {title(name, finding)}: {finding.text}")
                lines += [f"{'':8} on: {', '.join(fold(names))}", f"{'':8} cure: {finding.cure}"]
    for status in reversed(Status):
        if names := worst[status]:
            lines.append(f"{status.value} on {len(names)} of {asked}: {', '.join(fold(names))}")
    return _harmless(lines)


def _harmless(lines: list[str]) -> str:
    # Process names and mount points are other people's text, and could hold terminal escapes.
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)


def as_data(findings: list[tuple[str, Finding]]) -> dict[str, Any]:
    return {
        "version": 1,
        "counts": _counts(findings),
        "findings": [
            {"check": name, **vars(finding), "status": finding.status.value}
            for name, finding in findings
        ],
    }


def from_data(data: dict[str, Any]) -> list[tuple[str, Finding]]:
    return [
        (
            each["check"],
            Finding(Status(each["status"]), each["text"], each["cure"], each["subject"]),
        )
        for each in data["findings"]
    ]
