"""Runs a build's ctest cases one at a time, and a `hardware` case only when the user allows it."""

import json
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from tutti_native.errors import DeadlineError, SetupError
from tutti_native.process import run
from tutti_qual.portcheck.build import Build
from tutti_qual.portcheck.cases import Request

DEFAULT_SECONDS = 1500  # ctest's own


@dataclass(frozen=True)
class Case:
    name: str
    labels: tuple[str, ...]
    seconds: float

    def labelled(self, word: str) -> bool:
        """As `ctest -L` matches: anywhere in a label."""
        return any(word in label.lower() for label in self.labels)


@dataclass(frozen=True)
class Outcome:
    state: str  # passed, failed, skipped, or refused: named by the user, yet not run
    reason: str = ""
    output: str = ""


def list_cases(build: Build, *selection: str) -> list[Case]:
    """What ctest would run for `selection`, the set-up cases that it would add included."""
    listing = run(["ctest", "--show-only=json-v1", *selection], timeout=120, cwd=build.folder)
    try:
        tests = json.loads(listing.stdout[listing.stdout.find("{") :]).get("tests", [])
    except ValueError:
        raise SetupError(
            f"ctest cannot list {build.folder}. Install CMake 3.21 or newer."
        ) from None
    cases = []
    for test in tests:
        settings = {each["name"]: each["value"] for each in test.get("properties", [])}
        seconds = settings.get("TIMEOUT") or DEFAULT_SECONDS
        cases.append(Case(test["name"], tuple(settings.get("LABELS", ())), seconds))
    return cases


class Runner:
    """Runs each case once, however many criteria ask about it."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._known: dict[tuple[Path, str], Outcome] = {}

    def outcome(self, build: Build, case: Case) -> Outcome:
        if (build.folder, case.name) not in self._known:
            self._known[build.folder, case.name] = self._decide(build, case)
        return self._known[build.folder, case.name]

    def _decide(self, build: Build, case: Case) -> Outcome:
        named = self._request.tutti_tests
        idle = "refused" if case.name in named else "skipped"
        selection = ["-R", "^" + re.sub(r"(\W)", r"\\\1", case.name) + "$"]
        # ctest adds the cases that set up this one's fixtures, and those may be hardware too.
        involved = list_cases(build, *selection)
        hardware = dict.fromkeys(
            each.name for each in [case, *involved] if each.labelled("hardware")
        )
        if hardware and not (self._request.allow_destructive and hardware.keys() <= set(named)):
            options = "".join(f"--tutti-test {name} " for name in hardware)
            text = f"{', '.join(hardware)} is labelled hardware and writes to its configured drives"
            return Outcome(idle, f"{text}. To run it, give {options}--allow-destructive.")
        outcome = _run(build, case, selection, sum(each.seconds for each in involved))
        if outcome.state == "failed" and _expected_to_fail(build, case):
            return Outcome(idle, "mount_manager is not expected to pass on HOST", outcome.output)
        return (
            Outcome(idle, outcome.reason, outcome.output) if outcome.state == "skipped" else outcome
        )


def _expected_to_fail(build: Build, case: Case) -> bool:
    about_mounts = "mount_manager" in case.name or case.labelled("mount_manager")
    return build.profile == "host" and about_mounts


def _run(build: Build, case: Case, selection: list[str], seconds: float) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="tutti-ctest-") as scratch:
        junit = Path(scratch, "junit.xml")
        options = ["--verbose", "--no-tests=error", "--timeout", str(DEFAULT_SECONDS)]
        command = ["ctest", *selection, *options, "--output-junit", str(junit)]
        try:
            done = run(command, timeout=seconds + 60, check=False, cwd=build.folder)
        except DeadlineError as error:
            return Outcome("failed", str(error))
        output = done.stdout + done.stderr
        if done.returncode:
            tail = "\n".join(output.strip().splitlines()[-25:])
            return Outcome("failed", f"ctest case {case.name} failed:\n{tail}", output)
        if not junit.exists():
            raise SetupError("ctest wrote no results. Install CMake 3.21 or newer.")
        own = [e for e in ElementTree.parse(junit).iter("testcase") if e.get("name") == case.name]
    if not own or any(each.get("status") != "run" for each in own):
        return Outcome("skipped", f"ctest skipped {case.name}. Its output says why.", output)
    # Tutti's programs exit 0 when they find no device, which ctest counts as a pass.
    # An OK before the last SKIP may be about no more than the set-up.
    skips = list(re.finditer(r"^\d+: \W*(SKIP(PED|PING)?\b.*)", output, re.MULTILINE))
    if skips and not re.search(r"\n\d+: .*\b(PASS(ED)?|OK)\b", output[skips[-1].end() :]):
        return Outcome("skipped", f"{case.name} exited 0 but said: {skips[-1][1]}", output)
    return Outcome("passed", "", output)
