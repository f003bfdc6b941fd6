"""What runs on the load generator: the command, the suite's tests, the sweep and the benchmark."""

import json
import os
import re
import subprocess
import sys

import pytest

from benchmarks import gds as benchmark
from benchmarks.gds_peers import Figure, Moment, steady_part
from tests.accel.standin import write
from tests.runs import qualify
from tutti_native.accel import Accelerator
from tutti_native.gds.hostfiles import HostFiles
from tutti_native.gds.sweep import sweep
from tutti_native.process import run
from tutti_native.waiting import wait_until
from tutti_qual.commands.load import size
from tutti_qual.paths import SUITES_DIR

COMMAND = [sys.executable, "-m", "tutti_qual", "load", "--file-size=1M", "--size=64k"]
# As gdsio 1.17 words it.
GDSIO = """#!/bin/sh
echo "$@" >> "$0.calls"
echo "IoType: READ XferType: GPUD Threads: 8 DataSetSize: 1024/1024(KiB) IOSize: 64(KiB) \
Throughput: RATE GiB/sec, Avg_Latency: 340.5 usecs ops: 16 total_time 0.9 secs"
"""


def load(folder, *words):
    ended = run([*COMMAND, folder, *words], timeout=300, check=False)
    assert os.listdir(folder) == []
    return ended


@pytest.mark.slow
def test_the_command_loads_each_pair_and_names_its_path(install, folder, monkeypatch):
    install("hip", path="direct", bounce="gpu1")
    monkeypatch.setenv("STANDIN_DEVICES", "2")
    words = ["--accel=hip", "--gpu=0", "--gpu=1", "--mode=direct", "--mode=staged", "--json"]
    ended = load(folder, *words, "--seconds=0")
    rows = json.loads(ended.stdout)
    assert [row["path"] for row in rows] == ["direct", "bounced", "mixed", *["staged"] * 3]
    assert [row["reads"]["bytes"] >> 20 for row in rows] == [1, 1, 2] * 2
    assert all(row["emulated"] for row in rows)
    assert ended.returncode == 1 and "--accept-compat" in ended.stderr


@pytest.mark.slow
def test_the_command_tells_wrong_data_from_a_wrong_request(install, folder):
    install("hip", path="direct", fault="lost-write")
    ended = load(folder, "--accel=hip", "--write-percent=100", "--seconds=0", "--accept-compat")
    assert ended.returncode == 1 and "is stale" in ended.stderr
    ended = load(folder, "--mode=cpu", "--threads=17")
    assert ended.returncode == 2 and "Make the file larger" in ended.stderr


@pytest.mark.slow
def test_the_command_removes_only_its_own_files_when_it_is_terminated(folder):
    (folder / "theirs").write_text("kept")
    with subprocess.Popen(
        [*COMMAND, folder, "--mode=cpu", "--threads=1", "--seconds=100"]
    ) as child:
        try:
            wait_until(lambda: len(os.listdir(f"/proc/{child.pid}/task")) > 1, 60, "the load")
        finally:
            child.terminate()
    assert child.returncode == 130 and os.listdir(folder) == ["theirs"]


def test_sizes_are_read_as_people_write_them():
    assert {size(text) for text in ("1048576", "1024k", "1M", " 1 MiB", "1mb")} == {1 << 20}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "words"),
    [({"bounce": "busy"}, "under load, direct"), ({"fault": "lost-write"}, "is stale")],
)
def test_the_suite_fails_on_what_only_a_load_shows(install, tmp_path, folder, settings, words):
    install("hip", path="direct", **settings)
    tests = SUITES_DIR / "gpu/gds/test_load.py"
    ran = qualify(tmp_path, tests, "--accel=hip", f"--gds-dir={folder}", "-k", "unregistered")
    (test,) = ran.tests().values()
    assert test["outcome"] == "failed" and words in test["reason"]
    if "bounce" in settings:
        names = {each["name"] for each in ran.host()["measurements"]}
        assert "gpu0.load.direct.randread.64k.t8.unregistered.verified.cpu" in names
        assert "not of a proven direct path" in ran.output and "should declare" not in ran.output


@pytest.mark.parametrize("record", [4096, 5000])
def test_the_sweep_waits_for_leases_and_is_served_by_them(folder, record):
    def rows(slots, lease):
        chosen = {"total": 8 * record, "sizes": [record], "batches": [3], "slots": [slots]}
        found = sweep(accel, HostFiles(), folder, **chosen, repeats=2, lease_seconds=lease)
        return {f"{row.path}.{row.phase}": row for row in found}

    with Accelerator() as accel:
        assert [row.lease_hits for row in rows(8, 600).values()] == [0, 0, 0, 8]
        assert rows(8, 0)["staged.warm"].lease_hits == 0
        assert rows(4, 0.02)["staged.cold"].mib_per_s < 8 * record / 2**20 / 0.02


@pytest.fixture
def run_benchmark(install, folder, capsys):
    def main(*words, **settings):
        install("hip", **settings)
        small = ["--mib=1", "--kib=64", "--rounds=2", "--seconds=0.002"]
        status = benchmark.main(["--accel=hip", f"--gds-dir={folder}", *small, *words])
        assert os.listdir(folder) == []
        return status, "".join(capsys.readouterr())

    return main


@pytest.mark.slow
@pytest.mark.parametrize("is_sweep", [False, True], ids=["ratios", "sweep"])
def test_the_benchmark_fails_on_wrong_data(run_benchmark, tmp_path, is_sweep):
    words = [f"--csv={tmp_path / 'x.csv'}"] if is_sweep else ["--modes=direct"]
    status, output = run_benchmark(*words, fault="corrupt")
    assert status == 2 and re.search("byte 32768 is|is corrupt", output)


@pytest.mark.slow
def test_the_benchmark_saves_a_sweep(run_benchmark, tmp_path):
    status, output = run_benchmark(f"--csv={tmp_path / 'x.csv'}", "--slots=16")
    assert status == 0 and "path is bounced. Saved 8 rows" in output


@pytest.mark.slow
def test_the_benchmark_gives_gdsio_the_same_jobs_and_fails_under_a_floor(run_benchmark, tmp_path):
    write(gdsio := tmp_path / "gdsio", GDSIO.replace("RATE", "9999.0"), 0o755)
    status, output = run_benchmark(f"--gdsio={gdsio}")
    assert status == 1 and len(re.findall("against gdsio.*MISSED", output)) == 5
    assert "direct.seqread.64k.t8 (bounced)" in output and "against pread" in output
    calls = {x.partition(" -w ")[2] for x in gdsio.with_suffix(".calls").read_text().splitlines()}
    reads = {f"8 -I 0 -T 1 -s 1024K -i 64K -x {x}" for x in (0, 1, 2, "0 -V", "2 -V")}
    assert calls == {*reads, "8 -I 1 -s 1024K -i 64K -x 0 -V"}


@pytest.mark.parametrize(
    ("ratios", "lenient", "verdict"),
    [
        ([0.9, 0.95, 0.99], True, "MISSED"),
        ([0.9, 0.95, 1.0], True, "met within the spread"),
        ([0.9, 0.95, 1.5], False, "MISSED"),
        ([0.9, 1.0, 1.5], False, "met"),
        ([0.9, 1.2, 1.5], False, "aim met"),
    ],
)
def test_a_ratio_is_judged_by_its_median(ratios, lenient, verdict):
    assert benchmark.judge(benchmark.Peer("", None, 1, 1.2, lenient), ratios) == verdict


def test_a_peers_start_up_is_not_held_against_it():
    starting = [Moment(0, 0, 0), Moment(5, 5, 1 << 20)]
    reading = [Moment(9 + n, 9 + n / 4, (1 << 20) + (n << 30)) for n in range(11)]
    assert steady_part([*starting, *reading], 10 << 30) == Figure(1024, 0.25)
    assert steady_part(starting[:1] * 3, 10 << 30) == Figure(0, 0)
