"""Which of the doctor's findings may explain a failure between a drive and a GPU."""

from collections.abc import Sequence

from tutti_native.pci import Bdf
from tutti_qual.host.doctor.bearing import about
from tutti_qual.host.doctor.checks import title
from tutti_qual.host.doctor.finding import Finding, Status
from tutti_qual.host.fabric import Function
from tutti_qual.host.links import chain_of

Findings = Sequence[tuple[str, Finding]]  # each with the name of its check


def on_the_way(findings: Findings, *ends: Bdf | None) -> Findings:
    """Those about these functions, the bridges above them, or the whole host."""
    functions = [Function(end.sysfs.resolve()) for end in ends if end]
    path = {str(each) for function in functions for each in chain_of(function)}
    return [(name, finding) for name, finding in findings if about([finding], path)]


def name_suspects(checks: Sequence[str], findings: Findings) -> list[str]:
    """Sentences on what those checks saw, the worst first."""
    seen = [(check, each) for check in checks for name, each in findings if name == check]
    bad = [(check, each) for check, each in seen if each.status is not Status.OK]
    bad.sort(key=lambda pair: list(Status).index(pair[1].status))
    lines = [f"The doctor saw: {title(check, each)}: {each}" for check, each in bad]
    if sound := [check for check in checks if check in dict(seen) and check not in dict(bad)]:
        lines.append(f"The doctor found nothing wrong with: {', '.join(sound)}.")
    if unseen := [check for check in checks if check not in dict(seen)]:
        lines.append(f"The doctor has no finding on: {', '.join(unseen)}.")
    return lines
