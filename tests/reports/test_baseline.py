"""`tutti-qual baseline`, and what a baseline does to the next delivery."""

import codecs
from dataclasses import replace

import pytest

from tests.reports.false_alarms import baseline_of, misses
from tests.reports.made_up import DRIVE_MODEL, DRIVES, GPU_MODEL, Server, in_memory, servers
from tests.runs import qualify, write
from tutti_qual.cli import main
from tutti_qual.inventory.baseline import load_baseline
from tutti_qual.inventory.loader import InventoryError
from tutti_qual.inventory.model import Limit
from tutti_qual.reports.baseline import Coverage
from tutti_qual.reports.learning import learn
from tutti_qual.reports.model import Result
from tutti_qual.reports.verdict import write_verdict

PEAK = "cpu.read.peak_bandwidth"
SAMPLE = f"version: 1\nmodels:\n  {DRIVE_MODEL}:\n    {PEAK}: {{min: 6000}}\n  {GPU_MODEL}: {{}}\n"
SAMPLE += f"  {DRIVE_MODEL} with {GPU_MODEL}:\n"


@pytest.fixture(scope="module")
def delivery():
    return in_memory(servers(12, odd=True))


def emulated(host):
    return replace(host, measurements=[replace(x, emulated=True) for x in host.measurements])


def test_outliers_are_left_out_and_fail_the_next_time(delivery):
    assert f"# Left out as an outlier: gpu-n07 {DRIVES[0]}\n" in learn([delivery], "a")
    baseline = baseline_of(delivery)
    assert misses(Server("next").record(), baseline) == []
    assert {x.target for x in misses(Server("next", "slow drive").record(), baseline)} == {
        DRIVES[0]
    }
    slow_gpu = misses(Server("next", "slow gpu", slowdown=0.3).record(), baseline)
    assert {x.name.partition(".")[0] for x in slow_gpu} == {"gpu5"}
    limits = baseline.limits(DRIVE_MODEL, False)
    assert 5500 < limits[PEAK].min < 6200 and limits[PEAK].max is None
    assert limits["cpu.randread.4k.qd1.q1.latency_p99"].min is None


def test_a_failed_tests_figures_set_no_limit():
    run = in_memory(servers(1))
    (host,) = run.hosts.values()
    for each in host.measurements:
        if each.name == PEAK:
            host.results[each.test, each.target] = Result(each.test, each.target, "", "waived")
    assert PEAK not in baseline_of(run).limits(DRIVE_MODEL, False)


def test_emulated_figures_never_set_limits_for_hardware():
    run = in_memory(servers(2))
    real = run.hosts["gpu-n01"]
    run.hosts["gpu-n02"] = emulated(run.hosts["gpu-n02"])
    assert baseline_of(run).emulated == {}
    del run.hosts["gpu-n01"]
    baseline = baseline_of(run)
    assert baseline.models == {} and PEAK in baseline.limits(DRIVE_MODEL, True)
    result = Coverage(real, baseline).result(lambda name: True)
    assert result.outcome == "failed" and "set no limits for each other" in result.reason


@pytest.mark.parametrize("model", ['A: "b" #c', "- [x]", "null", "Ünï 1.0", "*a", "007"])
def test_any_model_name_survives_the_file(model):
    run = in_memory(servers(1, gpus=0))
    run.hosts["gpu-n01"].environment.update({f"{drive} model": model for drive in DRIVES})
    assert PEAK in baseline_of(run).limits(model, False)


@pytest.mark.parametrize(
    ("text", "outcome", "words"),
    [
        (SAMPLE, "passed", "4 figures held against"),
        (SAMPLE.replace("ACME 7450:", "acme  7450:"), "passed", "4 figures"),
        (SAMPLE.replace("7450:", "7540:"), "failed", "no limits for ACME 7450. It lists ACME 7540"),
        (SAMPLE.replace(f"  {GPU_MODEL}: {{}}\n", ""), "failed", f"no limits for {GPU_MODEL}"),
        (SAMPLE.replace("peak_", "peek_"), "failed", f"Did you mean {PEAK}?"),
        (SAMPLE.replace("cpu.", "stock."), "failed", "applied to nothing"),
        (SAMPLE.replace(": {}", f": {{{PEAK}: {{min: 1}}}}"), "failed", "under the wrong model"),
        (SAMPLE.replace("6000", "9000"), "failed", "4 figures from an earlier run"),
    ],
)
def test_a_baseline_passes_only_what_it_covers(tmp_path, text, outcome, words):
    baseline = load_baseline(write(tmp_path, "b.yaml", text))
    result = Coverage(Server("a").record(), baseline).result(lambda name: "peek" not in name)
    assert result.outcome == outcome and words in result.reason


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "has no limit"),
        ("models: {A: {}}", "has no limit"),
        ("hosts: {a: {}}", "unknown key 'hosts'"),
        (SAMPLE.replace("6000", "6,000"), ":4: "),
        (SAMPLE.replace("6000", "6000 MiB/s"), ":4: min must be a number"),
        (SAMPLE + "  acme 7450: {}", "listed twice"),
        (SAMPLE.replace("version: 1", "version: 2"), "Upgrade"),
    ],
)
def test_a_bad_file_is_one_clear_error(tmp_path, text, words):
    with pytest.raises(InventoryError, match=words):
        load_baseline(write(tmp_path, "b.yaml", text))


def test_the_models_that_a_file_cut_short_leaves_without_limits_are_named(tmp_path):
    baseline = load_baseline(write(tmp_path, "b.yaml", SAMPLE))
    models = Coverage(Server("a").record(), baseline).unlimited()
    assert set(models) == {GPU_MODEL, f"{DRIVE_MODEL} with {GPU_MODEL}"}


def test_the_digest_follows_the_limits_and_not_the_way_they_were_saved(tmp_path):
    path = write(tmp_path, "b.yaml", SAMPLE)
    plain = str(load_baseline(path))
    path.write_bytes(codecs.BOM_UTF8 + f"# mine\n{SAMPLE}".replace("\n", "\r\n").encode())
    assert load_baseline(path).limits(DRIVE_MODEL, False) == {PEAK: Limit(min=6000)}
    assert str(load_baseline(path)) == plain
    assert str(load_baseline(write(tmp_path, "b.yaml", SAMPLE.replace("6000", "6001")))) != plain


def test_a_run_without_figures_is_one_clear_error(tmp_path, capsys):
    run = in_memory(servers(1))
    run.hosts["gpu-n01"].measurements.clear()
    write_verdict(tmp_path, run)
    assert main(["baseline", str(tmp_path)]) == 2
    assert "holds no speed or latency" in capsys.readouterr().err


@pytest.mark.slow
def test_a_learnt_baseline_judges_the_next_run(tmp_path, capsys):
    def run(name, rate, *options):
        (folder := tmp_path / name).mkdir(exist_ok=True)
        body = f"def test_it(record):\n    record.measure('lab.rate', {rate}, 'MiB/s')\n"
        return qualify(folder, write(folder, "test_rate.py", body), *options)

    first = run("first", 1000)
    capsys.readouterr()
    assert main(["baseline", str(first.folder), str(first.folder / "verdict.json")]) == 0
    learnt = write(tmp_path, "baseline.yaml", capsys.readouterr().out)
    assert "from 1 figure\n" in learnt.read_text()
    slow = run("slow", 200, f"--baseline={learnt}")
    assert slow.status == 1 and slow.tests()["test_it"]["reason"].endswith(" in the baseline")
    assert slow.host()["invocations"][0]["baseline"].startswith(f"{learnt} (1 limit, digest ")
    assert "(1 limit, digest " in (slow.folder / "localhost/index.html").read_text()
    sound = run("sound", 990, f"--baseline={learnt}")
    assert (sound.status, sound.outcomes()["covers_the_host"]) == (0, "passed")
    learnt.write_text(learnt.read_text().replace("lab.rate", "lab.rat"))
    misspelt = run("misspelt", 200, f"--baseline={learnt}")
    assert misspelt.status == 1 and "applied to nothing" in misspelt.output
