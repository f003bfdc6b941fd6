"""Made-up hosts with their results, in memory, for the pages to be built from."""

from dataclasses import replace
from string import ascii_lowercase

from tests.reports.made_up import Server, servers
from tutti_native.errors import HOST_SETUP
from tutti_qual.reports.model import Difference, Result, RunRecord
from tutti_qual.reports.provenance import Invocation, Tool

STARTED = 1_800_000_000
SHORT = "it has 3 drives, and 4 are expected. Have it put right, or correct `expect`."


def with_results(server, record=None):
    """It has been asked for `accept`, and meets it unless it lacks a drive."""
    record = record or server.record()
    results = [
        Result(**vars(test), outcome="passed", started=STARTED + n, ended=STARTED + n + 2.5)
        for n, test in enumerate(server.tests())
    ]
    if server.oddity == "missing drive":
        results.append(Result("doctor::expect", None, "", "failed", SHORT, HOST_SETUP))
    argv = ["tutti-qual", "run", "--level=accept", "--inventory=lab.yaml", "--host=all"]
    record.invocations = [Invocation(argv, len(results), 0, tool=Tool("1.0", "0" * 40))]
    record.results = {each.key: each for each in results}
    record.started, record.asked = STARTED, ("accept",)
    return record


def delivery(hosts, odd=False):
    records = {server.name: with_results(server) for server in servers(hosts, odd)}
    return RunRecord(STARTED, True, records, next(iter(records.values())).invocations[0])


def large_host():
    """8 GPUs and 24 drives, with serials as long as they come."""
    server = Server("gpu-n01")
    record = server.record()
    server.drives = tuple(f"0000:{0x21 + n:02x}:00.0" for n in range(24))
    record.hardware, record.environment = server.hardware(), server.facts()
    for n, (key, text) in enumerate(record.environment.items()):
        if key.endswith(("serial", "uuid")):
            record.environment[key] = f"{text}{n:040}"[: 40 if key.endswith("uuid") else 20]
    record.environment = {
        key: text
        for key, text in record.environment.items()
        if not key.startswith("0000:") or key.split()[0] in server.drives
    }
    return with_results(server, record)


def troubled(record):
    """With more of everything than a sheet has room for, all of it in other words."""
    words = [
        f"trouble of kind {letter} " + "is told at length, " * 25 for letter in ascii_lowercase
    ]
    for outcome in ("failed", "waived", "skipped", "not_run"):
        for n, text in enumerate(words):
            test = f"destructive/performance/test_throughput.py::test_that_is_{outcome}_{n}"
            reason = f"{text}. Check {text}"
            record.results[test, None] = Result(test, None, "destructive", outcome, reason)
    first = record.invocations[0]
    record.invocations = [replace(first, argv=[*first.argv, "-k", text]) for text in words]
    record.differences = [Difference("configuration", x, None, "", "", 39, x) for x in words]
    record.environment["module"] = words[0][:250]
    record.notes, record.asked = words, ("burn-in", "driver")
    return record
