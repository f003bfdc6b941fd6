"""A host's Allure results: the workers' files, corrected to say what the verdict says."""

import json
import re
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tutti_native.cache import digest
from tutti_native.errors import CATEGORIES
from tutti_qual.reports.defects import SEVERITIES, Defect, explain, findings
from tutti_qual.reports.model import HostRecord, Key, Result
from tutti_qual.reports.text import printable

# Allure has no status for a waiver or for a test that never ran; the categories tell them apart.
STATUS = {
    "passed": "passed",
    "failed": "failed",
    "skipped": "skipped",
    "waived": "skipped",
    "not_run": "broken",
}
_UNCATEGORISED = {"failed": "other failure", "not_run": "not run", "waived": "waived"}
_OUR_LABELS = ("parentSuite", "suite", "subSuite", "host", "thread", "epic")
_BRANCHES = ("steps", "befores", "afters")

Document = dict[str, Any]


def history_id(host: str, key: Key) -> str:
    """Allure merges results that share this as retries, so it covers the host and the drive."""
    return digest(host, key[0], key[1] or "")


def message_of(result: Result) -> str:
    """The reason, led by its defects and its category in the form that categories.json matches."""
    if result.outcome not in _UNCATEGORISED:
        return result.reason
    defects, new = _explained(result)
    category = result.category if result.outcome != "waived" else ""
    groups = [_heading(defect) for defect in defects]
    if new or not defects:
        groups.append(category or _UNCATEGORISED[result.outcome])
    lead = "not run: " if category and result.outcome == "not_run" else ""
    advice = [
        f"\n\n{each.name}: {each.meaning} Cures: {'; '.join(each.cures)}." for each in defects
    ]
    if defects and new:
        advice.append(f"\n\nNew, and explained by no known defect: {new}")
    return "".join([*(f"[{group}] " for group in groups), lead, result.reason, *advice])


def _explained(result: Result) -> tuple[tuple[Defect, ...], str]:
    return explain(result.id, result.reason) if result.outcome == "failed" else ((), "")


def _heading(defect: Defect) -> str:
    """Allure sorts categories by name, so the number puts the worst first."""
    return f"{SEVERITIES.index(defect.severity) + 1}. {defect.severity}: {defect.name}"


class AllureResults:
    def __init__(self, folder: Path, host: str) -> None:
        self.folder = folder
        self._host = host

    def write(self, result: Result, files: Mapping[str, bytes], texts: Mapping[str, str]) -> None:
        """Write one test. Without a new result file it keeps the steps that it already has."""
        self.folder.mkdir(parents=True, exist_ok=True)
        document = self._take_in(files) or self._read(result.key)
        self._correct(document, result)
        for name, text in texts.items():
            self._attach(document, printable(name), printable(text), "text/plain", "txt")
        self._path(result.key).write_text(json.dumps(document))

    def agrees_with(self, result: Result) -> bool:
        return self._read(result.key).get("status") == STATUS[result.outcome]

    def remove(self, key: Key) -> None:
        self._path(key).unlink(missing_ok=True)

    def retire(self, key: Key, keep: bool) -> None:
        """Make way for a new attempt. Allure shows one that is kept among the test's retries."""
        if keep and self._path(key).exists():
            self._path(key).rename(self.folder / f"{uuid.uuid4().hex}-result.json")
        self.remove(key)

    def attach(self, key: Key, name: str, text: str, media_type: str, suffix: str) -> None:
        if document := self._read(key):
            self._attach(document, name, text, media_type, suffix)
            self._path(key).write_text(json.dumps(document))

    def describe(self, host: HostRecord, facts: Mapping[str, str]) -> None:
        """Write what belongs to the whole host: its environment and the categories."""
        self.folder.mkdir(parents=True, exist_ok=True)
        lines = [f"{_property(key)}={_property(value)}\n" for key, value in facts.items()]
        (self.folder / "environment.properties").write_text("".join(lines))
        own = sorted({result.category for result in host.results.values()} - {""})
        known = map(_heading, findings(host.results.values()).known)
        categories = [
            {"name": name, "messageRegex": rf"(?s)(\[\d\. [^]]*\] )*\[{re.escape(name)}\] .*"}
            for name in dict.fromkeys([*known, *CATEGORIES, *own, *_UNCATEGORISED.values()])
        ]
        (self.folder / "categories.json").write_text(json.dumps(categories))

    def _path(self, key: Key) -> Path:
        return self.folder / f"{history_id(self._host, key)}-result.json"

    def _read(self, key: Key) -> Document:
        return _parse(self._path(key).read_bytes()) if self._path(key).exists() else {}

    def _take_in(self, files: Mapping[str, bytes]) -> Document:
        """Store a worker's files under names of our own, and return its result, if it sent one."""
        found: Document = {}
        for name, data in files.items():
            if name.endswith("-result.json"):
                found = _adopt(_parse(data)) or found
            elif not name.endswith("-container.json"):
                (self.folder / _attachment_name(name)).write_bytes(data)
            elif _worth_showing(container := _adopt(_parse(data))):
                (self.folder / f"{digest(name)}-container.json").write_text(json.dumps(container))
        return found

    def _attach(self, document: Document, name: str, text: str, kind: str, suffix: str) -> None:
        source = f"{digest(document['historyId'], str(document['uuid']), name)}-attachment.{suffix}"
        (self.folder / source).write_text(text, encoding="utf-8")
        others = [each for each in _entries(document, "attachments") if each["source"] != source]
        document["attachments"] = [*others, {"name": name, "source": source, "type": kind}]

    def _correct(self, document: Document, result: Result) -> None:
        path, _, name = result.id.partition("::")
        tags = ["emulated"] * result.emulated + ["waived"] * (result.outcome == "waived")
        tags += ["new failure"] * bool(_explained(result)[1])
        labels = {"parentSuite": result.suite or "other", "suite": path, "host": self._host}
        labels.update(thread=result.target or self._host, epic=result.subject)
        parameters = {"host": self._host, "drive": result.target}
        # A guest's clock need not agree with ours, and one timeline shows all of a host's tests.
        stop = int(time.time() * 1000)
        # Allure takes the attempt that started last for the current one.
        start = stop if result.attempts else stop - int(result.duration * 1000)
        document.setdefault("uuid", str(uuid.uuid4()))
        document.update(
            name=(name or path) + " [emulated]" * result.emulated,
            fullName=result.id,
            historyId=history_id(self._host, result.key),
            testCaseId=history_id(self._host, result.key),
            status=STATUS[result.outcome],
            statusDetails={
                "message": message_of(result) or None,
                "trace": result.detail or None,
                **({"flaky": True} if result.flaky else {}),
            },
            stage="finished",
            start=start,
            stop=start + int(result.duration * 1000),
            labels=[
                *(
                    label
                    for label in _entries(document, "labels")
                    if label.get("name") not in _OUR_LABELS
                    and label.get("value") not in ("emulated", "waived", "new failure")
                ),
                *({"name": key, "value": value} for key, value in labels.items()),
                *({"name": "tag", "value": tag} for tag in tags),
            ],
            parameters=[
                *(p for p in _entries(document, "parameters") if p.get("name") not in parameters),
                *({"name": key, "value": value} for key, value in parameters.items() if value),
            ],
        )


def _parse(data: bytes) -> Document:
    """A worker that died may have left half a file; the result is then made from the verdict."""
    try:
        document = json.loads(data)
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}


def _entries(document: Document, key: str) -> list[Document]:
    value = document.get(key)
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _attachment_name(sent: str) -> str:
    """The same for the same input, as a wide fixture's container arrives tests after its files."""
    suffix = re.search(r"\.[a-z0-9]{1,8}\Z", sent)
    return f"{digest(printable(sent))}-attachment{suffix[0] if suffix else ''}"


def _adopt(document: Document) -> Document:
    """Point every attachment at its new name, which also keeps it inside the folder."""
    document.pop("descriptionHtml", None)
    for attachment in _entries(document, "attachments"):
        attachment["source"] = _attachment_name(str(attachment.get("source")))
    for branch in _BRANCHES:
        for child in _entries(document, branch):
            _adopt(child)
    return document


def _worth_showing(container: Document) -> bool:
    """Most fixtures pass and record nothing; their containers only slow the generator."""
    return any(
        part.get("steps") or part.get("attachments") or part.get("status") in ("failed", "broken")
        for branch in _BRANCHES
        for part in _entries(container, branch)
    )


def _property(text: str) -> str:
    """Escape for a Java properties file."""
    units = re.findall("....", text.encode("utf-16-be").hex())
    plain = (chr(int(unit, 16)) for unit in units)
    return "".join(
        char if char.isascii() and (char.isalnum() or char in "._-/,()") else f"\\u{unit}"
        for unit, char in zip(units, plain, strict=True)
    )
