"""Builds small runs through the interface that the supervisor uses."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tutti_qual.reports.model import Measurement, Planned, Result
from tutti_qual.reports.run import HostRun, Run

DRIVE = "0000:08:00.0"
MARKUP = '</script><img src="//127.0.0.1:9/x" onerror="window.ran=1">&amp;\'{{7*7}}'


def name_of(number: int) -> str:
    return f"safe/test_drive.py::test_{number}"


def result(number: int, outcome: str, **fields: Any) -> Result:
    return Result(name_of(number), fields.pop("target", DRIVE), "safe", outcome, **fields)


def host(run: Run, name: str, *outcomes: str | None, emulated: bool = False) -> HostRun:
    """A host with one test for each outcome. None is a test that never reports."""
    planned = [Planned(name_of(number), DRIVE, "safe") for number in range(len(outcomes))]
    begun = run.begin_host(name, planned, emulated)
    for number, outcome in enumerate(outcomes):
        if outcome:
            begun.add(result(number, outcome, reason="" if outcome == "passed" else "a reason"))
    return begun


def bandwidth(begun: HostRun, value: float, model: str = "PM9A3", **fields: Any) -> None:
    target = fields.pop("target", DRIVE)
    begun.describe({f"{target} model": model})
    begun.measure(Measurement("read.peak_bandwidth", value, "MB/s", target, name_of(0), **fields))


def verdict(folder: Path) -> Any:
    return json.loads((folder / "verdict.json").read_text())


def allure(folder: Path, name: str) -> list[Any]:
    files: Iterable[Path] = (folder / name / "allure-results").glob("*-result.json")
    return sorted((json.loads(file.read_text()) for file in files), key=lambda each: each["name"])
