"""The OCP stream: its order, ids, times and endings."""

import json
from dataclasses import replace
from datetime import datetime

import pytest

from tests.reports.deliveries import STARTED, delivery
from tests.reports.made_up import DRIVES, HEALTH
from tests.reports.runs import MARKUP
from tutti_qual.reports.model import Measurement, Result
from tutti_qual.reports.ocp import ocp_stream
from tutti_qual.reports.rounds import Rounds, Series

KEY = HEALTH, DRIVES[1]


@pytest.fixture
def host():
    record = delivery(1).hosts["gpu-n01"]
    record.measurements = [each for each in record.measurements if each.test == HEALTH]
    return record


def change(host, **fields):
    host.results[KEY] = replace(host.results[KEY], **fields)


def refuse(word):
    raise ValueError(f"{word} is not JSON")


def read(text):
    """Each artifact as its kind, step and fields, once the whole is shown to be well formed."""
    lines = [json.loads(line, parse_constant=refuse) for line in text.splitlines()]
    assert [line["sequenceNumber"] for line in lines] == [*range(len(lines))]
    assert lines[0]["schemaVersion"] == {"major": 2, "minor": 0}
    times = [datetime.fromisoformat(x["timestamp"].replace("Z", "+00:00")) for x in lines]
    assert times == sorted(times) and ": null" not in text and "sourceLocation" not in text
    found, steps = [], {}
    for line, time in zip(lines[1:], times[1:], strict=True):
        artifact = dict(line.get("testRunArtifact") or line["testStepArtifact"])
        step = artifact.pop("testStepId", None)
        ((kind, fields),) = artifact.items()
        if kind == "testStepStart":
            assert step not in steps
            steps[step] = fields["name"]
        assert step is None or steps[step]
        found.append({**fields, "kind": kind, "step": steps.get(step), "at": time.timestamp()})
        if kind == "testStepEnd":
            steps[step] = None
    assert not any(steps.values())
    assert [x["kind"] for x in (found[0], found[-1])] == ["testRunStart", "testRunEnd"]
    declared = [each["hardwareInfoId"] for each in found[0]["dutInfo"]["hardwareInfos"]]
    assert len(set(declared)) == len(declared)
    assert {x["hardwareInfoId"] for x in found if "hardwareInfoId" in x} <= set(declared)
    assert (found[-1]["result"] == "FAIL") == any(x.get("type") == "FAIL" for x in found)
    return found


def ending(host, finished=True):
    last = read(ocp_stream(host, finished))[-1]
    return last["status"], last["result"]


def of_the_step(host):
    found = read(ocp_stream(host, True))
    return found[0], [x for x in found if (x["step"] or "").startswith(" ".join(KEY))]


@pytest.mark.parametrize(
    ("outcome", "kind", "step", "end"),
    [
        ("passed", "diagnosis", "COMPLETE", ("COMPLETE", "PASS")),
        ("waived", "diagnosis", "COMPLETE", ("COMPLETE", "PASS")),
        ("failed", "diagnosis", "COMPLETE", ("COMPLETE", "FAIL")),
        ("not_run", "error", "ERROR", ("ERROR", "NOT_APPLICABLE")),
        ("skipped", "log", "SKIP", ("ERROR", "NOT_APPLICABLE")),  # the level is then unmet
    ],
)
def test_each_outcome_ends_its_step_and_the_run(host, outcome, kind, step, end):
    change(host, outcome=outcome, reason=MARKUP)
    *_, said, last = of_the_step(host)[1]
    assert (said["kind"], said["message"], last["status"]) == (kind, MARKUP, step)
    assert (said.get("type") == "PASS") == (outcome == "passed")
    assert ending(host) == end


def test_a_killed_emulated_or_narrowed_run_does_not_end_with_pass(host):
    assert ending(host, finished=False) == ("ERROR", "NOT_APPLICABLE")
    assert ending(replace(host, virtual=True)) == ("SKIP", "NOT_APPLICABLE")
    narrowed = replace(host, asked=(), results={KEY: host.results[KEY]})
    assert narrowed.verdict == "pass" and ending(narrowed) == ("SKIP", "NOT_APPLICABLE")
    assert ending(replace(host, results={}, cause="no login")) == ("ERROR", "NOT_APPLICABLE")


@pytest.mark.parametrize(
    ("virtual", "finished", "verdict", "kind"),
    [(0, 1, "met", "PASS"), (1, 1, "met-emulated", "UNKNOWN"), (0, 0, "not-met", "UNKNOWN")],
)
def test_a_level_passes_only_on_hardware_in_a_finished_run(host, virtual, finished, verdict, kind):
    found = read(ocp_stream(replace(host, virtual=bool(virtual)), bool(finished)))
    (said,) = (x for x in found if x["step"] == "level accept" and x["kind"] == "diagnosis")
    assert (said["verdict"], said["type"]) == (f"level-accept-{verdict}", kind)


def test_a_step_has_its_tests_times_device_figures_and_rounds(host):
    rounds = Rounds(1, True, "steady", (Series("write", "IOPS", 9, (3.0, 2.0)),))
    change(host, started=STARTED - 60, ended=STARTED + 7.25, rounds=rounds, emulated=True)
    host.measurements = [Measurement("heat", 41, "°C", *KEY[::-1], None, True, 0, 70)]
    start, (first, figure, series, *elements, end, said, last) = of_the_step(host)
    assert (start["at"], first["at"], last["at"]) == (STARTED - 60, STARTED - 60, STARTED + 7.25)
    devices = {each["hardwareInfoId"]: each for each in start["dutInfo"]["hardwareInfos"]}
    drive = devices[figure["hardwareInfoId"]]
    assert drive["serialNumber"] == host.environment[f"{DRIVES[1]} serial"]
    assert (drive["version"], drive["location"], len(devices)) == ("E2MU200", DRIVES[1], 13)
    limits = {each["type"]: each["value"] for each in figure["validators"]}
    assert limits == {"GREATER_THAN_OR_EQUAL": 0, "LESS_THAN_OR_EQUAL": 70}
    assert [x["value"] for x in elements] == [3, 2] and end["totalCount"] == 2
    assert figure["metadata"]["emulated"] and series["metadata"]["emulated"]
    assert said["verdict"] == "passed-emulated" and first["step"].endswith("(emulated)")


def test_results_without_times_say_so(host):
    host.results = {("a.py::t", None): Result("a.py::t", None, "safe", "passed")}
    found = read(ocp_stream(host, True))
    assert {x["at"] for x in found} == {STARTED}
    assert any("times were not recorded" in x.get("message", "") for x in found)
