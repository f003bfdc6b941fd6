"""HOST/index.html: the page that a lab signs for one host."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass

from tutti_qual.inventory.model import waivers_in
from tutti_qual.reports import matrix
from tutti_qual.reports.claims import Claim, claims, levels
from tutti_qual.reports.levels import SCOPES, claim_gap
from tutti_qual.reports.model import RAN, HostRecord, Measurement, Result, count, names_of
from tutti_qual.reports.pages import render
from tutti_qual.reports.parts import DRIVE, GPU, Part, Parts, general_name
from tutti_qual.reports.rows import Row
from tutti_qual.reports.text import counted, figure, headline, tally
from tutti_qual.reports.waivers import described

_TELLING = re.compile(r".*peak_bandwidth|smart\.(temperature|percentage_used|media_errors)")
_MOST_FIGURES = 3
_GPU_PARAMETER = re.compile(r"(?<=[\[-])gpu(\d+)(?=[]-])")
_PLATFORM = ("product", "product serial", "bios", "cpu model", "memory", "os", "kernel")


@dataclass(frozen=True)
class Evidence:
    """One claim, and what speaks for it."""

    claim: Claim
    state: str  # shown, waived, emulated, failed, not shown, or does not apply
    gap: str
    summary: str
    figures: list[str]
    tests: dict[str, dict[str, int]]  # the outcomes of each test, whatever its parameters


def render_sheet(row: Row, run_name: str, files: Container[str]) -> str:
    """`files` are those in the host's folder."""
    host = row.host
    tried = {name for x in host.results.values() if x.outcome in RAN for name in x.claims}
    begun = {claim.level for claim in claims().values() if claim.name in tried}
    begun |= {claim.level for name in host.asked for claim in levels()[name].claims}
    evidence = [_evidence(host, claim) for claim in claims().values() if claim.level in begun]
    values = {
        "row": row,
        "name": run_name,
        "files": files,
        "platform": platform_of(host),
        "evidence": evidence,
        "untested": _untested(row, evidence),
        "devices": _by_model(devices_of(host)),
        "tested": _tested(host.results.values()),
        "matrix": matrix.conclusion(host),
        "waivers": [*_waivers(host)],
        "ended": max((result.ended for result in host.results.values()), default=0),
    }
    return render("host.html.j2", values)


def platform_of(host: HostRecord) -> dict[str, str]:
    """What the machine is, and the software on the path. The module comes last."""
    drivers = {gpu.facts.get("kernel driver", "") for gpu in Parts(host).of(GPU)} - {""}
    facts = {key: host.environment.get(key, "") for key in _PLATFORM}
    facts["GPU driver"] = ", ".join(sorted(drivers))
    facts["module"] = host.environment.get("module", "")
    return {key: text for key, text in facts.items() if text}


def devices_of(host: HostRecord) -> list[Part]:
    """With those that are declared or tested, and of which nothing was recorded."""
    parts = Parts(host)
    found = {part.label: part for kind in (DRIVE, GPU) for part in parts.of(kind)}
    drives = {*host.hardware.drives, *(x.target for x in host.results.values() if x.target)}
    for drive in sorted(drives):
        found.setdefault(drive, Part(DRIVE, drive, drive))
    return sorted(found.values(), key=lambda part: part.kind != DRIVE)


def gpus_in(test_id: str) -> list[str]:
    """The labels of the GPUs that a test ran on."""
    return [f"GPU {index}" for index in _GPU_PARAMETER.findall(test_id)]


def _by_model(devices: Sequence[Part]) -> dict[tuple[str, str], list[Part]]:
    models = defaultdict(list)
    for part in devices:
        models[part.kind, part.model or "unknown model"].append(part)
    return models


def _tested(results: Iterable[Result]) -> set[str]:
    ran = [each for each in results if each.outcome in RAN and each.is_test]
    return {x.target for x in ran if x.target} | {gpu for x in ran for gpu in gpus_in(x.id)}


def _evidence(host: HostRecord, claim: Claim) -> Evidence:
    results = [each for each in host.results.values() if claim.name in each.claims]
    gap, counts, tested = claim_gap(host, claim), count(results), _tested(results)
    ran = [each for each in results if each.outcome in RAN]
    if gap:
        state = "failed" if counts["failed"] else "not shown"
    elif not SCOPES[claim.each](host.hardware):
        is_known = (host.hardware.drives or host.hardware.gpus) and not host.cause
        state = "does not apply" if is_known else "not shown"
    else:
        is_emulated = host.emulated or all(each.emulated for each in ran)
        state = "emulated" if is_emulated else "waived" if counts["waived"] else "shown"
    gpus = sum(label.startswith(GPU) for label in tested)
    devices = [counted(n, noun) for n, noun in ((len(tested) - gpus, DRIVE), (gpus, GPU)) if n]
    is_joint = claim.each.endswith(" set")  # its test is filed under one of the drives
    summary = tally(counts) + f", on {' and '.join(devices)}" * (bool(devices) and not is_joint)
    tests = defaultdict(list)
    for result in results:
        tests[names_of(result.id)[1]].append(result)
    keys = {result.key for result in ran}
    measured = [each for each in host.measurements if (each.test, each.target) in keys]
    figures = _figures(measured)
    if limited := sum((each.limit_min, each.limit_max) != (None, None) for each in measured):
        missed = sum(each.missed for each in measured) or "none"
        summary += f"; {counted(limited, 'figure')} held to a limit, {missed} outside it"
    elif ran and claim.name == "drive-limits":
        summary += "; no limit was set"
    gap = "" if counts["failed"] or counts["not_run"] else gap  # the summary counts these
    return Evidence(claim, state, gap, summary, figures, {k: count(x) for k, x in tests.items()})


def _figures(measured: Sequence[Measurement]) -> list[str]:
    """The range over the devices of the few that say most."""
    named = defaultdict(list)
    for each in measured:
        named[general_name(each.name), each.unit, each.emulated].append(each)
    chosen = [key for key, own in named.items() if any(each.missed for each in own)]
    chosen += [key for key in named if _TELLING.fullmatch(key[0]) and key not in chosen]
    rates = [key for key in named if key[1] == "MiB/s"]
    chosen = chosen or sorted(rates, key=lambda key: max(x.value for x in named[key]))[-1:]
    lines = []
    for name, unit, emulated in chosen[:_MOST_FIGURES]:
        values = [each.value for each in named[name, unit, emulated]]
        ends = dict.fromkeys(map(figure, (min(values), max(values))))
        lines.append(f"{name} {' to '.join(ends)} {unit}" + " (emulated)" * emulated)
    return lines


def _untested(row: Row, evidence: Sequence[Evidence]) -> dict[str, str]:
    """Each line, and whether it is about claims or gives the reason of some tests."""
    states = {each.claim: each.state for each in evidence}
    titles = {
        "not shown": "Not in full",
        "does not apply": "With nothing found or declared to test",
    }
    lacking = defaultdict(list)
    for claim in claims().values():
        if title := titles.get(states[claim]) if claim in states else f"For {claim.level}":
            lacking[title].append(claim.says)
    lines = {f"{title}: {'; '.join(own)}.": "claims" for title, own in lacking.items()}
    for outcome, words in (("not_run", "did not run"), ("skipped", "skipped")):
        reasons = sorted(row.groups.get(outcome, {}).items(), key=lambda each: -len(each[1]))
        for (_, reason), results in reasons:
            lines[f"{counted(len(results), 'test')} {words}: {headline(reason, 400)}"] = "reason"
    return lines


def _waivers(host: HostRecord) -> Iterator[tuple[str, str, list[Result]]]:
    """Each test that is waived, the terms, and the failures that were excused. Those come first."""
    excused = defaultdict(list)
    for result in host.results.values():
        if result.outcome == "waived":
            names = names_of(result.id)
            excused[next((x for x in names if x in host.waivers), names[1])].append(result)
    for test in dict.fromkeys([*excused, *host.waivers]):
        terms = "; ".join(map(described, waivers_in(host.waivers.get(test, ()))))
        yield test, terms or "".join(x.reason for x in excused[test][:1]), excused[test]
