"""Findings as text for a terminal, and as plain data."""

from collections import Counter
from typing import Any

from tutti_qual.host.doctor.checks import title
from tutti_qual.host.doctor.finding import Finding, Status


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
