"""HOST/results.jsonl: what a host has added since verdict.json was last written.

A line holds the tests that changed, each with its figures, and whichever other keys of the host
changed. It names the writing of verdict.json that it follows, and means nothing beside another.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tutti_qual.reports.layout import RESULTS_LOG

Document = dict[str, Any]

# The lists of a host that have entries for each test, with the key that holds the test's id.
_PER_TEST = {"tests": "id", "left_out": "id", "measurements": "test"}


class ResultsLog:
    def __init__(self, folder: Path, follows: str) -> None:
        self._path, self._follows = folder / RESULTS_LOG, follows
        self._written: dict[str, str] = {}

    def begin(self, host: Document) -> None:
        """For a host that verdict.json lacks, or holds as an earlier run left it."""
        self._write({"whole": host})

    def append(self, settings: Document, changes: list[Document]) -> None:
        """`settings` are all the host's keys that are not about one test."""
        line: Document = {"changes": changes, "set": {}, "merge": {}}
        texts = {key: json.dumps(value) for key, value in settings.items()}
        for key, text in texts.items():
            if text != self._written.get(key):
                old, new = json.loads(self._written.get(key, "null")), json.loads(text)
                if isinstance(old, dict) and isinstance(new, dict) and old.keys() <= new.keys():
                    line["merge"][key] = {k: x for k, x in new.items() if old.get(k, ...) != x}
                else:
                    line["set"][key] = new
        if any(line.values()):
            # A failure must outlast a crash of this machine, which it may well be leading up to.
            self._write(line, durable=any(map(_is_failure, changes)))
        self._written = texts

    def _write(self, line: Document, durable: bool = False) -> None:
        self._path.parent.mkdir(exist_ok=True)
        with self._path.open("a") as file:
            file.write(json.dumps({"follows": self._follows, **line}, allow_nan=False) + "\n")
            if durable:
                file.flush()
                os.fsync(file.fileno())


def _is_failure(change: Document) -> bool:
    return any(test["outcome"] == "failed" for test in change["tests"])


def replay(folder: Path, follows: str, hosts: dict[str, Document]) -> None:
    """Bring the hosts of an unfinished verdict up to date."""
    for path in sorted(folder.glob(f"*/{RESULTS_LOG}")):
        name = path.parent.name
        changes: dict[tuple[str, str | None], Document] = {}
        for line in _lines(path, follows):
            if "whole" in line:
                hosts[name], changes = line["whole"], {}
            elif name in hosts:
                hosts[name].update(line.get("set", {}))
                for key, entries in line.get("merge", {}).items():
                    hosts[name][key].update(entries)
                for change in line["changes"]:
                    changes.setdefault((change["id"], change["target"]), {}).update(change)
        if changes:
            _apply(changes, hosts[name])


def _lines(path: Path, follows: str) -> Iterator[Document]:
    """Of what comes after a torn line only the failures count, since the rest may rest on it."""
    torn = False
    with path.open("rb") as file:
        for text in file:
            try:
                line = json.loads(text)
            except ValueError:
                torn = True
                continue
            if isinstance(line, dict) and line.get("follows") == follows:
                failures = [*filter(_is_failure, line.get("changes", ()))]
                yield {"changes": failures} if torn else line


def _apply(changes: dict[tuple[str, str | None], Document], host: Document) -> None:
    for key, id_key in _PER_TEST.items():
        by_test: dict[tuple[str, str | None], list[Document]] = {}
        for entry in host[key]:
            by_test.setdefault((entry[id_key], entry["target"]), []).append(entry)
        by_test |= {test: change[key] for test, change in changes.items() if key in change}
        host[key] = [entry for entries in by_test.values() for entry in entries]
