"""The five criteria by which a port is complete, each met, failed or not run."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from tutti_native.errors import SetupError
from tutti_qual.portcheck.build import Build, builds_of
from tutti_qual.portcheck.cases import Request, checkout_of
from tutti_qual.portcheck.checkout import INLINE_PROFILES, Checkout
from tutti_qual.portcheck.ctest import Case, Runner, list_cases
from tutti_qual.portcheck.shims import leftover_errors
from tutti_qual.portcheck.store import remembered

MET, FAILED, NOT_RUN = "met", "failed", "not run"
Judgement = tuple[str, str]  # the state, and why


@dataclass(frozen=True)
class Criterion:
    title: str
    judge: Callable[[Runner], Judgement]


def criteria(request: Request) -> dict[str, Criterion]:
    builds, tree = list(builds_of(request).values()), checkout_of(request)
    if not builds and not tree:
        return {}

    def of(profile: str) -> list[Build]:
        return [build for build in builds if build.profile == profile]

    found = {
        "1-cuda-still-passes": Criterion(
            "1, CUDA passes ctest -LE hardware",
            partial(_suite, "cuda", of("cuda"), lambda case: not case.labelled("hardware")),
        ),
        "2-host-passes": Criterion(
            "2, HOST passes ctest -L host",
            partial(_suite, "host", of("host"), lambda case: case.labelled("host")),
        ),
    }
    for name in _vendors(request, builds, tree):
        found[f"3-{name}-configures"] = Criterion(
            f"3, {name} configures with no #error left", partial(_configures, name, of(name), tree)
        )
        found[f"4-{name}-device-code-builds"] = Criterion(
            f"4, {name} builds the device code", partial(_compiles, name, of(name))
        )
        found[f"5-{name}-workload-runs"] = Criterion(
            f"5, {name} runs the layerwise workload", partial(_workload, name, of(name))
        )
    return found


def _vendors(request: Request, builds: list[Build], tree: Checkout | None) -> list[str]:
    """Whose port this is: the chosen profile, else those that were built, else all in the tree."""
    if request.accel and request.accel != "host":
        return [request.accel]
    built = list(dict.fromkeys(build.profile for build in builds if build.profile != "host"))
    ported = [name for name in built if name not in INLINE_PROFILES]
    present = [name for name in tree.profiles() if name not in INLINE_PROFILES] if tree else []
    return ported or present + built or ["vendor"]


def _no_build(profile: str) -> Judgement:
    return NOT_RUN, f"no {profile} build is checked. Give --tutti-build one, or a folder of builds"


def _failures(problems: Iterable[object]) -> Judgement | None:
    text = "\n".join(map(str, problems))
    return (FAILED, text) if text else None


def _unconfigured(builds: list[Build]) -> Judgement | None:
    return _failures(gap for build in builds for gap in build.configure_gaps())


def _suite(
    profile: str, builds: list[Build], wanted: Callable[[Case], bool], runner: Runner
) -> Judgement:
    if not builds:
        return _no_build(profile)
    if broken := _unconfigured(builds):
        return broken
    cases = [(build, case) for build in builds for case in list_cases(build) if wanted(case)]
    states = [(case.name, runner.outcome(build, case).state) for build, case in cases]
    if failed := [name for name, state in states if state == "failed"]:
        return FAILED, f"these ctest cases failed: {', '.join(failed)}"
    passed = sum(state == "passed" for _, state in states)
    if not passed:
        return NOT_RUN, "no such ctest case ran. Build Tutti with its tests"
    return MET, f"{passed} of {len(states)} cases passed and none failed"


def _configures(profile: str, builds: list[Build], tree: Checkout | None, _: Runner) -> Judgement:
    tree = tree or next((Checkout(build.source) for build in builds if build.source), None)
    gaps = [gap for build in builds for gap in build.configure_gaps()]
    try:
        gaps += map(tree.located, remembered(leftover_errors)(tree, profile)) if tree else ()
    except SetupError as error:
        if not gaps:
            return NOT_RUN, str(error)
    if failed := _failures(gaps):
        return failed
    if not builds:
        return _no_build(profile)
    if not tree:
        return NOT_RUN, "it configured, but its source is not at hand. Give --tutti-src"
    return MET, ""


def _compiles(profile: str, builds: list[Build], _: Runner) -> Judgement:
    if not builds:
        return _no_build(profile)
    if _unconfigured(builds):
        return NOT_RUN, "the profile did not configure"
    gaps = (
        gap for each in builds for path in each.device_code() for gap in each.compile_gaps(path)
    )
    return _failures(gaps) or (MET, "")


def _workload(profile: str, builds: list[Build], runner: Runner) -> Judgement:
    if not builds:
        return _no_build(profile)
    if _unconfigured(builds):
        return NOT_RUN, "the profile did not configure"
    outcomes = [
        runner.outcome(build, case)
        for build in builds
        for case in list_cases(build)
        if "layerwise" in case.name.lower() and case.labelled("hardware")
    ]
    if failed := _failures(each.reason for each in outcomes if each.state == "failed"):
        return failed
    if any(each.state == "passed" for each in outcomes):
        return MET, ""
    return NOT_RUN, outcomes[0].reason if outcomes else "the build has no layerwise hardware case"
