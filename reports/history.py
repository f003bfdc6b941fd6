"""A host's earlier runs, carried from one run's folder to the next.

Allure's single-file mode keeps no history of its own, so ours is turned into its format.
"""

import contextlib
import json
from collections import Counter
from pathlib import Path
from typing import Any

from tutti_qual.reports.allure_results import STATUS, history_id, message_of
from tutti_qual.reports.layout import ALLURE_RESULTS, HISTORY
from tutti_qual.reports.model import HostRecord
from tutti_qual.reports.text import headline, write_whole

DEPTH = 20

Entry = dict[str, Any]


def carry_history(folder: Path, host: HostRecord) -> None:
    """Add this run to the host's history, and give Allure the runs before it."""
    earlier = _earlier(folder, host)
    tests = {
        history_id(host.name, key): [
            STATUS[each.outcome],
            headline(message_of(each)),
            each.duration,
        ]
        for key, each in host.results.items()
    }
    now = {"run": folder.name, "started": host.started, "tests": tests}
    now["number"] = earlier[0]["number"] + 1 if earlier else 1
    write_whole(folder / host.name / HISTORY, json.dumps([now, *earlier]))
    results = folder / host.name / ALLURE_RESULTS
    executor = {"name": "tutti-qual", "buildName": folder.name, "buildOrder": now["number"]}
    (results / "executor.json").write_text(json.dumps(executor))
    (results / "history").mkdir(exist_ok=True)
    for name, document in _for_allure(earlier).items():
        (results / "history" / name).write_text(json.dumps(document))


def _earlier(folder: Path, host: HostRecord) -> list[Entry]:
    """Newest first, from this folder if the host was in it, else the newest run beside it."""
    beside = []
    with contextlib.suppress(OSError):
        for other in folder.parent.iterdir():
            with contextlib.suppress(OSError):
                path = other / host.name / HISTORY
                beside.append((other == folder, path.stat().st_mtime, path))
    for *_, path in sorted(beside, reverse=True):
        # Damaged history is not worth a run's report.
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
            entries = [e for e in json.loads(path.read_bytes()) if e["started"] < host.started]
            _for_allure(entries)
            return entries[: DEPTH - 1]
    return []


def _for_allure(entries: list[Entry]) -> dict[str, object]:
    tests: dict[str, Entry] = {}
    statuses, durations = [], []
    for entry in entries:
        start = int(entry["started"] * 1000)
        total = 0
        for key, (status, message, seconds) in entry["tests"].items():
            taken = int(seconds * 1000)
            total += taken
            test = tests.setdefault(key, {"statistic": Counter(), "items": []})
            test["statistic"].update([status, "total"])
            time = {"start": start, "stop": start + taken, "duration": taken}
            item = {"uid": f"{key}{start:x}", "status": status, "statusDetails": message or None}
            test["items"].append({**item, "time": time})
        build = {"buildOrder": int(entry["number"]), "reportName": entry["run"]}
        counts = Counter(status for status, *_ in entry["tests"].values())
        statuses.append({**build, "data": {**counts, "total": len(entry["tests"])}})
        durations.append({**build, "data": {"duration": total}})
    return {"history.json": tests, "history-trend.json": statuses, "duration-trend.json": durations}
