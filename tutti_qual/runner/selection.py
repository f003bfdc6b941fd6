"""Which tests a run selects and leaves out, and which claims they support."""

import difflib
import os
import sys
import time
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path

import pytest

from tutti_qual.paths import SUITES_DIR
from tutti_qual.reports.claims import claims, levels
from tutti_qual.reports.provenance import Invocation, this_tool
from tutti_qual.reports.text import printable
from tutti_qual.runner.ids import lab_tests, qualified_id
from tutti_qual.runner.marks import subject_of

_CLAIMS = pytest.StashKey[tuple[str, ...]]()
_COLLECTION_SETTINGS = ("python_", "norecursedirs", "testpaths")


def claims_of(item: pytest.Item) -> tuple[str, ...]:
    if _CLAIMS not in item.stash:
        named = [name for marker in item.iter_markers("claim") for name in marker.args]
        for name in named:
            if not isinstance(name, str) or name not in claims():
                near = difflib.get_close_matches(str(name), claims(), 1)
                advice = f"Did you mean {near[0]}?" if near else f"Known: {', '.join(claims())}."
                raise pytest.UsageError(f"{item.nodeid} names no such claim: {name}. {advice}")
        traits = {subject_of(item), *(marker.name for marker in item.iter_markers())}
        supported = (c.name for c in claims().values() if c.name in named or c.also in traits)
        item.stash[_CLAIMS] = tuple(supported)
    return item.stash[_CLAIMS]


class Selection:
    def __init__(self, config: pytest.Config, asked: Sequence[str]) -> None:
        self._config = config
        self._wanted = {claim.name for name in asked for claim in levels()[name].claims}
        self._collected: list[pytest.Item] = []
        self._files: set[Path] = set()
        self._lost_a_file = False
        config.pluginmanager.register(self)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.append(item)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        self._lost_a_file |= report.failed
        if report.passed and isinstance(collector, pytest.Module):
            self._files.add(collector.path.resolve())
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self._wanted:
            others = [item for item in items if self._wanted.isdisjoint(claims_of(item))]
            items[:] = [item for item in items if not self._wanted.isdisjoint(claims_of(item))]
            self._config.hook.pytest_deselected(items=others)

    def left_out(self, selected: Sequence[pytest.Item]) -> list[pytest.Item]:
        """Whichever option or plugin dropped them."""
        kept = set(selected)
        return [item for item in self._collected if item not in kept]

    @property
    def every_file(self) -> bool:
        """Whether all of the suites were collected. If not, no one knows what was left out."""
        config, given = self._config, self._config.option
        start = config.invocation_params.dir
        settings = [
            each for each in given.override_ini or () if each.startswith(_COLLECTION_SETTINGS)
        ]
        # A port's checks are collected only when one is named, and support no level.
        files = {x for folder in (SUITES_DIR, *lab_tests()) for x in folder.rglob("test_*.py")}
        files -= {*SUITES_DIR.glob("contract/port/**/*.py")}
        return (
            any(SUITES_DIR.is_relative_to(Path(start, each).resolve()) for each in config.args)
            and files <= self._files
            and not (settings or given.inifilename not in (None, os.devnull))
            and not (getattr(given, "lf", False) or self._lost_a_file)
        )

    def invocation(self, selected: Sequence[pytest.Item], base: Path) -> Invocation:
        left_out = [qualified_id(item, base) for item in self.left_out(selected)]
        ours = sys.argv[0] == "tutti-qual run"
        words = sys.argv[1:] if ours else self._config.invocation_params.args
        return Invocation(
            ["tutti-qual" if ours else "pytest", *map(printable, _spelt_out(words, base))],
            len(selected),
            len(left_out),
            dict(Counter(printable(test.partition("::")[0]) for test in left_out)),
            self.every_file,
            printable(os.environ.get("PYTEST_ADDOPTS", "")),
            time.time(),
            this_tool(),
            folder=printable(str(base)),
        )


def _spelt_out(words: Iterable[str], base: Path) -> Iterator[str]:
    """With each `@FILE` replaced by its lines, as pytest reads it."""
    for word in map(str, words):
        if word.startswith("@"):
            yield from _spelt_out((base / word[1:]).read_text().splitlines(), base)
        else:
            yield word
