"""The lines that end a run on many hosts: each thing once, with the hosts that it is true of."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from tutti_qual.inventory.ranges import fold
from tutti_qual.reports.levels import standing
from tutti_qual.reports.model import HostRecord, names_of
from tutti_qual.reports.text import headline

_MOST_LINES = 12  # of each part
_NAMES_WIDTH = 60


def fleet_summary(hosts: Sequence[HostRecord], width: int) -> list[str]:
    parts = {
        "causes": _causes,
        "waived or flaky": _reservations,
        "levels": _levels,
        f"verdicts of {len(hosts)} hosts": _verdict,
    }
    lines = []
    for title, statements in parts.items():
        if found := _grouped(hosts, statements):
            lines.append(f"{title}:")
            lines += [headline(f"  {x}", 2 * width, indent=True) for x in found[:_MOST_LINES]]
            if len(found) > _MOST_LINES:
                lines.append(f"  and {len(found) - _MOST_LINES} more, in the overview")
    return lines


def _grouped(
    hosts: Sequence[HostRecord], statements: Callable[[HostRecord], Iterable[str]]
) -> list[str]:
    """The commonest first."""
    where: dict[str, list[str]] = defaultdict(list)
    for host in hosts:
        for text in dict.fromkeys(statements(host)):
            where[text].append(host.name)
    return [
        headline(", ".join(fold(names)), _NAMES_WIDTH)
        + f" ({len(names)} hosts)" * (len(names) > 1)
        + f": {text}"
        for text, names in sorted(where.items(), key=lambda each: -len(each[1]))
    ]


def _causes(host: HostRecord) -> Iterator[str]:
    if host.cause:
        yield headline(host.cause, 400)
    seen = set()
    for result in host.results.values():
        test = names_of(result.id)[1]
        if result.outcome == "failed" and test not in seen:
            seen.add(test)
            yield f"{test}: {headline(result.reason, 400)}"
        elif result.outcome == "not_run" and not host.cause:
            yield f"not run: {headline(result.reason, 400)}"
    if not (host.cause or host.asked) and host.shortfall:
        yield host.shortfall


def _reservations(host: HostRecord) -> Iterator[str]:
    for result in host.results.values():
        if result.outcome == "waived" or result.flaky:
            yield f"{'flaky' if result.flaky else 'waived'}: {names_of(result.id)[1]}"


def _levels(host: HostRecord) -> Iterator[str]:
    return (f"level {name}: {standing(host, name)}" for name in host.asked)


def _verdict(host: HostRecord) -> Iterator[str]:
    failed = ", ".join(name for name, verdict in host.subjects.items() if verdict == "fail")
    yield host.verdict + f" in {failed}" * bool(failed) + " (emulated)" * host.emulated
