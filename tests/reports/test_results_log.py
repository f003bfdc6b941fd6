"""What a run's folder holds while the run goes on, and after it is killed."""

import json
from dataclasses import replace

import pytest

from tests.reports.runs import DRIVE, bandwidth, host, name_of, result, verdict
from tutti_qual.reports import run as runs
from tutti_qual.reports.provenance import Hardware
from tutti_qual.reports.run import Run
from tutti_qual.reports.verdict import CUT_SHORT, dump_host, read_verdict


def stored(run):
    return {name: dump_host(each) for name, each in read_verdict(run.folder).hosts.items()}


def held(run):
    """As a reader should find them: none has been brought to its end."""
    hosts = run.record.hosts.items()
    return {k: dump_host(replace(x, cause=x.cause or CUT_SHORT, under_way=False)) for k, x in hosts}


def test_the_folder_holds_each_result_at_once_with_all_that_came_before_it(run):
    begun = host(run, "a", None, None, None)
    run.save()
    before = (run.folder / "verdict.json").read_bytes()
    for number, outcome in enumerate(["passed", "failed"]):
        begun.describe({f"fact {number}": "x", "latest": str(number)})
        begun.note(f"note {number}")
        begun.record.hardware |= Hardware(gpus=(number,))
        begun.record.left_out[name_of(number), DRIVE] = ("drive-reads",)
        if not number:
            bandwidth(begun, 100)
        begun.add(result(number, outcome, duration=2))
        assert stored(run) == held(run)
    begun.forget((name_of(0), DRIVE))
    begun.abandon("cut off")
    begun.flush()
    host(run, "late", "passed")
    assert stored(run) == held(run)
    assert (run.folder / "verdict.json").read_bytes() == before
    failed = stored(run)["a"]["tests"][0]
    assert failed["ended"] - failed["started"] == pytest.approx(2, abs=0.01)


def test_a_reruns_log_replaces_figures_and_withdraws_outdated_claims(run):
    first = host(run, "a", "passed")
    bandwidth(first, 100)
    first.describe({"kernel": "6.8"})
    first.add(result(1, "passed", claims=("drive-reads",)))
    run.finish(html=False)
    again = Run.open(run.folder)
    second = host(again, "a", None)
    again.save()
    second.describe({"kernel": "6.12"})
    bandwidth(second, 200)
    second.add(result(0, "passed"))
    assert stored(again) == held(again)
    assert [each["value"] for each in stored(again)["a"]["measurements"]] == [200]


def test_a_run_that_did_not_finish_does_not_pass_though_every_test_did(run):
    host(run, "a", "passed")
    assert verdict(run.folder)["verdict"] == read_verdict(run.folder).verdict == "incomplete"
    assert run.finish(html=False) == "pass"
    assert not list(run.folder.glob("*/results.jsonl"))


@pytest.mark.parametrize(
    ("torn", "outcomes"),
    [(3, ["passed", "failed", "not_run"]), (1, ["not_run", "failed", "not_run"])],
)
def test_a_torn_line_loses_no_other_failure_and_gains_no_pass(run, torn, outcomes):
    host(run, "a", "passed", "failed", "passed")
    log = run.folder / "a/results.jsonl"
    lines = log.read_text().splitlines()
    lines[torn] = lines[torn][:70]
    log.write_text("\n".join(lines))
    assert [each["outcome"] for each in stored(run)["a"]["tests"]] == outcomes


def test_a_log_means_nothing_beside_a_later_verdict(run):
    begun = host(run, "a", "passed")
    log = run.folder / "a/results.jsonl"
    old = log.read_bytes()
    begun.add(result(0, "failed"))
    run.save()
    log.write_bytes(old)  # as if killed before it was removed
    assert read_verdict(run.folder).verdict == "fail"


def test_the_cost_of_a_result_does_not_grow_with_the_hosts(tmp_path, monkeypatch):
    """Counts what is serialised, with a refresh offered after every host."""
    sizes, dumps = [], json.dumps
    monkeypatch.setattr(runs, "_SMALL_RUN", 0)
    monkeypatch.setattr(
        json, "dumps", lambda *a, **k: sizes.append(len(text := dumps(*a, **k))) or text
    )
    each_host = []
    for hosts in (10, 60):
        sizes.clear()
        run = Run.open(tmp_path / str(hosts))
        begun = [host(run, f"n{number:02}", None, None) for number in range(hosts)]
        run.save()
        for one in begun:
            one.add(result(0, "passed"))
            one.add(result(1, "passed"))
            run.refresh()
        assert run.finish(html=False) == "pass"
        each_host.append(sum(sizes) / hosts)
    assert each_host[1] < 1.25 * each_host[0]
