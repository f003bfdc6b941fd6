"""Keeps pytest's `--lf` working, although results are shown with their host and target."""

import pytest

_KEY = "cache/lastfailed"


class LastFailed:
    def __init__(self) -> None:
        self._failed: dict[str, bool] = {}
        self._decorated: set[str] = set()

    def add(self, report: pytest.TestReport, *names: str) -> None:
        """`names` are those under which pytest would look the report's test up."""
        self._decorated.add(report.nodeid)
        for name in names:
            self._failed[name] = self._failed.get(name, False) or report.failed

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._decorated and (cache := getattr(session.config, "cache", None)):
            earlier = {name: True for name in cache.get(_KEY, {}) if name not in self._decorated}
            cache.set(_KEY, {name: True for name, bad in (earlier | self._failed).items() if bad})
