"""`--resume RUN`: whether a run may be taken up again, and what is left of it."""

import argparse
import functools
import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import pytest

from tutti_native.cache import digest
from tutti_native.errors import QualError
from tutti_qual.inventory.model import Host
from tutti_qual.inventory.normalise import entry_of
from tutti_qual.reports.layout import VERDICT
from tutti_qual.reports.model import HostRecord, Key, RunRecord
from tutti_qual.reports.provenance import UNKNOWN, this_tool
from tutti_qual.reports.verdict import read_verdict
from tutti_qual.reports.waivers import lapsed
from tutti_qual.runner.plan import Plan
from tutti_qual.runner.remote.bundle import own_files
from tutti_qual.site import Site

_PERMIT = "--allow-destructive"
# Options that cannot change a result, or whose effect the other terms hold.
_BESIDE_THE_POINT = frozenset(
    """allow_destructive color durations durations_min gds_dir host inventory keyword level markexpr
    max_hosts module_dir no_header no_html no_summary qualify report_dir reportchars resume
    showlocals ssh_config tbstyle tgt verbose waivers xmlpath""".split()  # noqa: SIM905
)
_SOURCES = (".py", ".c", ".h", ".cu", ".cuh", ".so")


def folder_of(place: Path) -> Path:
    return (place.parent if place.name == VERDICT else place).resolve()


def earlier_run(folder: Path) -> RunRecord:
    try:
        run = read_verdict(folder)
    except QualError as error:
        raise pytest.UsageError(str(error)) from None
    if not (run.invocation and any(host.terms for host in run.hosts.values())):
        raise pytest.UsageError(
            f"{folder} does not record what its run was to do, so it cannot be resumed. "
            f"Repeat that run's command with --report-dir={folder}."
        )
    return run


def whole_command(words: Iterable[str]) -> tuple[str, list[str], str] | None:
    """For a `--resume` that selects nothing itself: the run's program, words and working folder.

    The permission to write is never taken from the run, so it has to be given again.
    """
    words = list(words)
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for option in ("--resume", "--report-dir"):
        parser.add_argument(option, type=Path)
    free = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    free.add_argument(
        _PERMIT, "--no-html", "--quiet", "--verbose", "-q", "-v", "-x", action="count"
    )
    free.add_argument("--max-hosts", "--maxfail", "--color", "--tb", "-n", "-r")
    free.add_argument("--ssh-config", type=os.path.abspath)
    free.add_argument("--junitxml", "--junit-xml", type=os.path.abspath)
    try:
        given, others = parser.parse_known_args(words)
        paths, selecting = free.parse_known_args(others)
    except argparse.ArgumentError:
        return None  # pytest words the mistake
    if not given.resume or selecting:
        return None
    invocation = earlier_run(folder_of(given.resume)).invocation
    assert invocation
    program, *stored = invocation.argv
    stored = parser.parse_known_args(stored[program != "pytest" :])[1]
    stored = [word.replace(_PERMIT, "") for word in stored if word != _PERMIT]
    places = {"ssh-config": paths.ssh_config, "junitxml": paths.junitxml}
    places |= {"resume": folder_of(given.resume), "report-dir": given.report_dir}
    others += [f"--{option}={os.path.abspath(path)}" for option, path in places.items() if path]
    return program, [*stored, *others, "--qualify"], invocation.folder


@functools.cache
def _tool() -> str:
    """Where the commit does not say what the code is, the code does."""
    tool = this_tool()
    if tool.commit != UNKNOWN and not tool.commit.endswith("-dirty"):
        return str(tool)
    sources = (path.read_bytes() for _, path in own_files() if path.suffix in _SOURCES)
    return f"{tool} {digest(*sources)}"


def shared_terms(ids: Iterable[str], options: Mapping[str, bytes], baseline: str) -> dict[str, str]:
    """What all of a run's results rest on. Which GPUs there are is each host's own affair."""
    deciding = sorted(options.keys() - _BESIDE_THE_POINT)
    return {
        "the version of tutti-qual": _tool(),
        "the selection of tests": digest(*sorted({re.sub(r"\bgpu\d+", "gpu", x) for x in ids})),
        "the baseline": baseline,
        "an option": digest(*(part for name in deciding for part in (name, options[name]))),
    }


def own_terms(site: Site) -> dict[str, str]:
    """What one host's results rest on besides, before any of its devices has been found."""
    settings = replace(
        site, host=Host(""), entry=None, run_id="", allow_destructive=False, gpu_indexes=(), via=()
    )
    entries = (
        json.dumps(entry_of(host), sort_keys=True) for host in (site.host, site.entry or site.host)
    )
    return {"the inventory entry": digest(*entries), "a setting": digest(repr(settings))}


def require_same(run: RunRecord, terms: Mapping[str, Mapping[str, str]], folder: Path) -> None:
    """`terms` are this command's, by host."""
    for name, now in terms.items():
        if name not in run.hosts:
            trouble = f"{name} was no part of it"
        elif changed := [key for key in now if run.hosts[name].terms.get(key) != now[key]]:
            trouble = f"{changed[0]} is not what it was for {name}"
        else:
            continue
        assert run.invocation
        raise pytest.UsageError(
            f"the run in {folder} cannot be resumed: {trouble}, so the results would not belong "
            f"together. Put that back, or start a new run. It was started with "
            f"{run.invocation.tool}, as: {run.invocation.command}"
        )


def finished_tests(host: HostRecord) -> set[Key]:
    """Not a failure from a run before the one being resumed, which was to try that test again."""
    return {key for key, x in host.results.items() if x.outcome != "not_run" and host.is_recent(x)}


def is_complete(host: HostRecord) -> bool:
    return not (host.cause or host.counts["not_run"])


def has_run(run: RunRecord, plan: Plan) -> bool:
    host = run.hosts[plan.site.host.name]
    if any(lapsed(host.waivers, x) for x in host.results.values() if x.outcome == "waived"):
        return False  # so that it fails, as it would in a run of today
    return is_complete(host) and finished_tests(host).issuperset(step.key for step in plan.steps)
