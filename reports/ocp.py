"""HOST/ocp.jsonl: a host's results as an OCP Test & Validation stream, version 2.0."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timezone

import ocptv.output as tv
from ocptv.output.dut import HardwareInfo

from tutti_qual.reports.answer import Answer, answer_for
from tutti_qual.reports.model import RAN, Difference, HostRecord, Key, Measurement, Result
from tutti_qual.reports.provenance import Invocation, Tool
from tutti_qual.reports.sheet import devices_of, gpus_in, platform_of

_STATUS = dict.fromkeys(RAN, tv.TestStatus.COMPLETE)
_STATUS |= {"skipped": tv.TestStatus.SKIP, "not_run": tv.TestStatus.ERROR}
# A waived failure is no pass, and a FAIL would contradict a run that passes.
_DIAGNOSES = {
    "passed": tv.DiagnosisType.PASS,
    "failed": tv.DiagnosisType.FAIL,
    "waived": tv.DiagnosisType.UNKNOWN,
}
# A reader may look at nothing else, so only a host that a lab could sign for ends with PASS.
_ENDINGS = {
    "qualified": (tv.TestStatus.COMPLETE, tv.TestResult.PASS),
    "fail": (tv.TestStatus.COMPLETE, tv.TestResult.FAIL),
    "incomplete": (tv.TestStatus.ERROR, tv.TestResult.NOT_APPLICABLE),
    "emulated": (tv.TestStatus.SKIP, tv.TestResult.NOT_APPLICABLE),
    "unqualified": (tv.TestStatus.SKIP, tv.TestResult.NOT_APPLICABLE),
}
_SOFTWARE = {
    "bios": tv.SoftwareType.FIRMWARE,
    **dict.fromkeys(("os", "kernel", "GPU driver", "module"), tv.SoftwareType.SYSTEM),
}


class _Lines(tv.Writer):
    """ocptv stamps a line with the time of writing. This gives it the time of what it tells."""

    def __init__(self, now: float) -> None:
        self.now = now
        self.lines: list[str] = []

    def write(self, buffer: str) -> None:
        stamp = datetime.fromtimestamp(self.now, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        self.lines.append(json.dumps({**json.loads(buffer), "timestamp": stamp}, allow_nan=False))


def ocp_stream(host: HostRecord, finished: bool, differences: Sequence[Difference] = ()) -> str:
    """Steps overlap where their tests did."""
    answer = answer_for(host, finished)
    timed = [each for each in host.results.values() if each.ended]
    out = _Lines(min([host.started, *(each.started for each in timed)]))
    tv.config(writer=out, enable_runtime_checks=False)
    last = host.invocations[-1] if host.invocations else Invocation([], 0, 0, tool=Tool())
    parameters = {"levels": " ".join(host.asked), "commit": last.tool.commit}
    run = tv.TestRun(
        "tutti-qual", last.tool.version, command_line=last.command, parameters={**parameters}
    )
    dut, devices = _dut(host, answer)
    run.start(dut=dut)
    _steps(run, out, host, devices)
    _levels(run, answer)
    remarks = [each.text for each in differences] + host.notes
    if not timed and any(each.outcome in RAN for each in host.results.values()):
        remarks.append("the tests' times were not recorded, so each line has the host's start")
    for text in remarks:
        run.add_log(tv.LogSeverity.WARNING, text, source_location=None)
    words = f"{answer.headline}. {answer.because}"
    if answer.state == "incomplete":
        message = f"{words} {host.cause}".strip()
        run.add_error(symptom="incomplete", message=message, source_location=None)
    else:
        run.add_log(tv.LogSeverity.INFO, words, source_location=None)
    status, result = _ENDINGS[answer.state]
    run.end(status=status, result=result)
    return "\n".join([*out.lines, ""])


def _dut(host: HostRecord, answer: Answer) -> tuple[tv.Dut, dict[str, HardwareInfo]]:
    facts = platform_of(host)
    about = tv.Metadata(verdict=answer.verdict, emulated=host.emulated, levels_met=answer.signable)
    dut = tv.Dut(host.name, host.environment.get("machine", host.name), about)
    for text in filter(None, ["emulated" * host.emulated, facts.get("cpu model")]):
        dut.add_platform_info(text)
    for name, kind in _SOFTWARE.items():
        if name in facts:
            dut.add_software_info(name, kind, facts[name])
    if "product" in facts:
        dut.add_hardware_info(facts["product"], serial_no=facts.get("product serial"))
    devices = {}
    for part in devices_of(host):
        devices[part.label] = dut.add_hardware_info(
            f"{part.kind} {part.label.removeprefix(part.kind).strip()}",
            version=part.facts.get("firmware"),
            location=part.slot,
            serial_no=part.facts.get("serial") or part.facts.get("uuid"),
            part_no=part.model or None,
        )
    return dut, devices


def _steps(
    run: tv.TestRun, out: _Lines, host: HostRecord, devices: Mapping[str, HardwareInfo]
) -> None:
    figures: dict[Key, list[Measurement]] = defaultdict(list)
    for each in host.measurements:
        figures[each.test, each.target].append(each)
    results = [*host.results.values()]
    latest = max([host.started, *(each.ended for each in results)])
    results = [x if x.ended else replace(x, started=latest, ended=latest) for x in results]
    events = [(x.started, number, False) for number, x in enumerate(results)]
    events += [(max(x.started, x.ended), number, True) for number, x in enumerate(results)]
    steps: dict[int, tv.TestStep] = {}
    for out.now, number, is_end in sorted(events):
        result = results[number]
        if is_end:
            labels = [result.target or "", *gpus_in(result.id)]
            device = next((devices[label] for label in labels if label in devices), None)
            _measure(steps[number], out, result, figures[result.key], device)
            _conclude(steps[number], result, device)
        else:
            words = [result.id, result.target, "(emulated)" * result.emulated]
            steps[number] = run.add_step(" ".join(filter(None, words)))
            steps[number].start()


def _measure(
    step: tv.TestStep,
    out: _Lines,
    result: Result,
    figures: Sequence[Measurement],
    device: HardwareInfo | None,
) -> None:
    for each in figures:
        limits = {
            tv.ValidatorType.GREATER_THAN_OR_EQUAL: each.limit_min,
            tv.ValidatorType.LESS_THAN_OR_EQUAL: each.limit_max,
        }
        spread = {} if each.spread is None else {"spread": each.spread}
        step.add_measurement(
            name=each.name,
            value=each.value,
            unit=each.unit or None,
            validators=[tv.Validator(type=k, value=x) for k, x in limits.items() if x is not None],
            hardware_info=device,
            metadata=tv.Metadata(emulated=each.emulated, **spread),
        )
    for one in result.rounds.series if result.rounds else ():
        about = tv.Metadata(emulated=result.emulated, burst=one.burst)
        series = step.start_measurement_series(
            name=one.name, unit=one.unit, hardware_info=device, metadata=about
        )
        for value in one.values:
            series.add_measurement(value=value, timestamp=out.now)
        series.end()


def _conclude(step: tv.TestStep, result: Result, device: HardwareInfo | None) -> None:
    word = result.category if result.outcome in ("failed", "not_run") else ""
    words = [word or result.outcome, *["flaky"] * result.flaky, *["emulated"] * result.emulated]
    verdict = re.sub(r"[\W_]+", "-", " ".join(words).lower())
    if result.outcome in RAN:
        step.add_diagnosis(
            _DIAGNOSES[result.outcome],
            verdict=verdict,
            message=result.reason or None,
            hardware_info=device,
            source_location=None,
        )
    elif result.outcome == "not_run":
        step.add_error(symptom=verdict, message=result.reason or None, source_location=None)
    else:
        step.add_log(tv.LogSeverity.INFO, result.reason, source_location=None)
    step.end(status=_STATUS[result.outcome])


def _levels(run: tv.TestRun, answer: Answer) -> None:
    """A step for each level that was asked for or is met. What fails a host is its tests."""
    for name, level in answer.levels.items():
        if level.asked or level.met:
            verdict = "met" + "-emulated" * level.emulated if level.met else "not-met"
            step = run.add_step(f"level {name}")
            step.start()
            step.add_diagnosis(
                tv.DiagnosisType.PASS if name in answer.signable else tv.DiagnosisType.UNKNOWN,
                verdict=f"level-{name}-{verdict}",
                message=str(level),
                source_location=None,
            )
            step.end(status=tv.TestStatus.COMPLETE)
