"""How far a run on many hosts has come, in one line."""

from collections import defaultdict

from tutti_qual.inventory.ranges import fold
from tutti_qual.reports.model import HostRecord
from tutti_qual.reports.text import headline


class Progress:
    def __init__(self, hosts: int, tests: int) -> None:
        self._hosts, self._tests = hosts, tests
        self._ended: dict[str, list[str]] = defaultdict(list)  # by verdict
        self._tally = ""
        self._settled = self._failed = 0

    def settle(self, outcome: str) -> None:
        self._settled += 1
        self._failed += outcome == "failed"

    def end(self, host: HostRecord) -> None:
        self._ended[host.verdict].append(host.name)
        self._tally = ""

    def line(self, running: int) -> str:
        """The names come last, where a narrow terminal cuts the line."""
        self._tally = self._tally or "".join(
            f", {len(names)} {verdict}"
            + (f" ({headline(', '.join(fold(names)), 40)})" if verdict != "pass" else "")
            for verdict in ("pass", "fail", "incomplete")
            if (names := self._ended[verdict])
        )
        tests = f"{min(self._settled, self._tests):,} of {self._tests:,} tests"
        tests += f", {self._failed:,} failed" * bool(self._failed)
        done = sum(map(len, self._ended.values()))
        return f"{tests}; {running} hosts running, {done} of {self._hosts} done{self._tally}"
