"""verdict.json: writing it, and reading it back."""

import json
import math
from dataclasses import asdict
from datetime import date
from pathlib import Path
from typing import Any

from tutti_native.errors import QualError
from tutti_qual.inventory.model import Waiver, WaiverEntry, waivers_in
from tutti_qual.reports.claims import levels
from tutti_qual.reports.culprit import side_by_side
from tutti_qual.reports.defects import findings
from tutti_qual.reports.layout import VERDICT, archive_name, check_host_name
from tutti_qual.reports.levels import standings
from tutti_qual.reports.matrix import dump_matrix
from tutti_qual.reports.model import (
    Attempt,
    Difference,
    HostRecord,
    Key,
    Measurement,
    Result,
    RunRecord,
)
from tutti_qual.reports.provenance import Hardware, Invocation, Tool, this_tool
from tutti_qual.reports.results_log import replay
from tutti_qual.reports.rounds import Rounds
from tutti_qual.reports.text import printable, write_whole

VERSION = 1
CUT_SHORT = "the run was killed before it had finished with this host, or is still going on"


def write_verdict(folder: Path, run: RunRecord, log: str = "") -> None:
    """`log` names this writing, for the lines of the hosts' logs that follow it."""
    document = {
        "version": VERSION,
        "verdict": run.verdict,
        "finished": run.finished,
        "started": run.started,
        "tool": vars(this_tool()),
        "invocation": run.invocation and asdict(run.invocation),
        **({"log": log} if log else {}),
    }
    # A host at a time, to spare memory. Indentation would turn off json's C encoder.
    hosts = ", ".join(
        f"{json.dumps(name)}: {json.dumps(dump_host(host), allow_nan=False)}"
        for name, host in run.hosts.items()
    )
    text = f'{json.dumps(document)[:-1]}, "hosts": {{{hosts}}}}}\n'
    write_whole(folder / VERDICT, text, durable=True)  # the logs that it replaces are removed next


def dump_host(host: HostRecord) -> dict[str, Any]:
    """What follows from the host's results, then all that its record holds."""
    found = findings(host.results.values())
    return {
        "verdict": host.verdict,
        "emulated": host.emulated,
        "counts": host.counts,
        "subjects": host.subjects,
        "levels": {name: vars(each) for name, each in standings(host).items()},
        "defects": [
            {
                "name": defect.name,
                "severity": defect.severity,
                "meaning": defect.meaning,
                "cures": defect.cures,
                "tests": list(dict.fromkeys(result.id for result in results)),
            }
            for defect, results in found.known.items()
        ],
        "new_failures": [
            {"id": result.id, "target": result.target, "reason": reason}
            for result, reason in found.new
        ],
        "accesses": [vars(sides) for sides in side_by_side(host)],
        "shortfall": host.shortfall,
        "differences": [each._asdict() for each in host.differences],
        **dump_settings(host),
        "left_out": [_dump_left_out(host, key) for key in host.left_out],
        "tests": [_dump_result(each) for each in host.results.values()],
        "measurements": [vars(measurement) for measurement in host.measurements],
    }


def dump_settings(host: HostRecord) -> dict[str, Any]:
    """All that the record holds and that is not about one test. The log carries any key here."""
    return {
        "cause": host.cause,
        "started": host.started,
        "under_way": host.under_way,
        "terms": host.terms,
        "stops": host.stops,
        "asked": host.asked,
        "archives": {drive: f"{host.name}/{archive_name(drive)}" for drive in host.archives},
        "environment": host.environment,
        "notes": host.notes,
        "twin_waiver": host.twin_waiver,
        "waivers": {
            test: [{**vars(x), "until": x.until and str(x.until)} for x in waivers_in(entry)]
            for test, entry in host.waivers.items()
        },
        "inventory": host.inventory,
        "invocations": [{**vars(x), "tool": vars(x.tool)} for x in host.invocations],
        "reached_by": host.reached_by,
        "virtual": host.virtual,
        "hardware": vars(host.hardware),
        "needs_hardware": host.needs_hardware,
        "matrix": dump_matrix(host),
    }


def dump_change(host: HostRecord, key: Key, figures: list[Measurement] | None) -> dict[str, Any]:
    """One test for the log. With no `figures` it keeps those that it has."""
    return {
        "id": key[0],
        "target": key[1],
        "tests": [_dump_result(host.results[key])] if key in host.results else [],
        "left_out": [_dump_left_out(host, key)] if key in host.left_out else [],
        **({} if figures is None else {"measurements": [*map(vars, figures)]}),
    }


def _dump_left_out(host: HostRecord, key: Key) -> dict[str, Any]:
    return {"id": key[0], "target": key[1], "claims": host.left_out[key]}


def _dump_result(result: Result) -> dict[str, Any]:
    return {
        **vars(result),
        "attempts": [*map(vars, result.attempts)],
        "flaky": result.flaky,
        "rounds": result.rounds and asdict(result.rounds),
    }


def read_verdict(place: Path) -> RunRecord:
    """Read a run's folder or its verdict.json. Verdicts are worked out anew from the tests."""
    path = place / VERDICT if place.is_dir() else place
    try:
        document = json.loads(path.read_bytes())
        if document["version"] != VERSION:
            raise ValueError(f"its version is {document['version']!r}, not {VERSION}")
        if log := document.get("log"):
            replay(path.parent, log, document["hosts"])
        stored = document["hosts"]
        hosts = {name: _load_host(name, stored.pop(name)) for name in list(stored.keys())}
        finished = bool(document.get("finished", True))
        invocation = document.get("invocation") and _load_invocation(document["invocation"])
        return RunRecord(_number(document.get("started", 0)), finished, hosts, invocation)
    except OSError as error:
        cause = f"cannot read {path}: {error.strerror}"
    except KeyError as error:
        cause = f"{path} is not a tutti-qual verdict: it lacks {error}"
    except (ValueError, TypeError, AttributeError) as error:
        cause = f"{path} is not a tutti-qual verdict: {error}"
    raise QualError(f"{cause}. Name the folder of a run, such as one in reports/runs/.")


def _load_host(name: str, host: dict[str, Any]) -> HostRecord:
    check_host_name(name)
    virtual = bool(host.get("virtual", host.get("emulated")))
    results = [_load_result(test, virtual) for test in host["tests"]]
    asked = host.get("asked") or [k for k, x in host.get("levels", {}).items() if x.get("asked")]
    hardware = _known(Hardware, host.get("hardware", {}))
    return HostRecord(
        name,
        _number(host.get("started", 0)),
        virtual,
        {result.key: result for result in results},
        [_load_measurement(each, virtual) for each in host.get("measurements", [])],
        {printable(key): printable(str(text)) for key, text in host.get("environment", {}).items()},
        [printable(note) for note in host.get("notes", [])],
        _text(host, "cause") or CUT_SHORT * bool(host.get("under_way")),
        _text(host, "twin_waiver"),
        _load_waivers(host),
        dict(host.get("inventory", {})),
        [_load_invocation(each) for each in host.get("invocations", [])],
        [printable(word) for word in host.get("reached_by", [])],
        tuple(name for name in levels() if name in asked),
        Hardware() | Hardware(**hardware),
        bool(host.get("needs_hardware")),
        {(x["id"], x["target"]): tuple(x["claims"]) for x in host.get("left_out", [])},
        terms=dict(host.get("terms", {})),
        stops=[dict(each) for each in host.get("stops", ())],
        archives=[printable(drive) for drive in host.get("archives", ())],
        matrices=dict((host.get("matrix") or {}).get("tests", {})),
        differences=[
            Difference(**_known(Difference, {**each, "also": tuple(each["also"])}))
            for each in host.get("differences", ())
        ],
    )


def _known(kind: type, entry: dict[str, Any]) -> dict[str, Any]:
    """Without the keys that a later release has added."""
    return {key: value for key, value in entry.items() if key in kind.__annotations__}


def _load_waivers(host: dict[str, Any]) -> dict[str, WaiverEntry]:
    return {
        test: tuple(
            Waiver(
                x["reason"], x["match"], x["serial"], x["until"] and date.fromisoformat(x["until"])
            )
            for x in entries
        )
        for test, entries in host.get("waivers", {}).items()
    }


def _load_invocation(entry: dict[str, Any]) -> Invocation:
    return Invocation(**{**_known(Invocation, entry), "tool": Tool(**_known(Tool, entry["tool"]))})


def _load_result(test: dict[str, Any], virtual: bool) -> Result:
    return Result(
        printable(test["id"]),
        _text(test, "target") or None,
        printable(test.get("suite", test["id"].partition("/")[0])),
        test["outcome"],
        _text(test, "reason"),
        _text(test, "category"),
        _number(test.get("duration", 0)),
        bool(test.get("emulated", virtual)),
        _text(test, "detail"),
        _text(test, "subject"),
        tuple(map(printable, test.get("claims", ()))),
        tuple(
            Attempt(_text(each, "outcome"), _text(each, "reason"), _text(each, "category"))
            for each in test.get("attempts", ())
        ),
        tuple(map(printable, test.get("blames", ()))),
        Rounds.parse(test["rounds"]) if test.get("rounds") else None,
        _text(test, "via"),
        started=_number(test.get("started", 0)),
        ended=_number(test.get("ended", 0)),
    )


def _load_measurement(entry: dict[str, Any], virtual: bool) -> Measurement:
    spread, low, high = (
        None if entry.get(key) is None else _number(entry[key])
        for key in ("spread", "limit_min", "limit_max")
    )
    return Measurement(
        printable(entry["name"]),
        _number(entry["value"]),
        _text(entry, "unit"),
        _text(entry, "target") or None,
        _text(entry, "test"),
        spread,
        bool(entry.get("emulated", virtual)),
        low,
        high,
    )


def _text(entry: dict[str, Any], key: str) -> str:
    return printable(entry.get(key) or "")


def _number(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError(f"{value} is not a finite number")
    return float(value)
