"""The supervisor on many simulated hosts: what it costs, and what the terminal shows."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from tutti_qual.paths import PACKAGES_DIR, SUITES_DIR

pytestmark = pytest.mark.slow

COUNT = """
import cProfile, gc, json, pathlib, pstats, sys, tracemalloc
from benchmarks import fleet
from tutti_qual.runner.plugin import Supervisor

def counted(self, session, loop=Supervisor.pytest_runtestloop):
    written, profile = fleet.bytes_written(), cProfile.Profile()
    tracemalloc.start()
    profile.runcall(loop, self, session)
    costs.update(calls=pstats.Stats(profile).total_calls, written=fleet.bytes_written() - written)
    return True

def weighed(*arguments, finish=Supervisor._finish):
    finish(*arguments)
    gc.collect()
    costs.update(memory=tracemalloc.get_traced_memory()[0])  # while every host is still held
    tracemalloc.stop()

costs, counted.__dict__ = {}, Supervisor.pytest_runtestloop.__dict__
Supervisor.pytest_runtestloop, Supervisor._finish = counted, weighed
import tutti_qual.reports.publish, tutti_qual.runner.dispatch
tutti_qual.runner.dispatch._SAVE_SECONDS = 0  # as often as it likes, whatever this machine's speed
tutti_qual.reports.run._SMALL_RUN = 0
fleet.simulate(pathlib.Path(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:])
print(json.dumps(costs))
"""
SHOW = """
import pathlib, sys
from benchmarks import fleet
from tutti_qual.runner import display
display._TERMINAL_SECONDS = 0
sys.exit(fleet.simulate(pathlib.Path(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:]))
"""


def start(script, folder, hosts, *words, **how):
    folder.mkdir(exist_ok=True)
    argv = [sys.executable, "-c", script, folder, str(hosts), SUITES_DIR / "safe/test_reads.py"]
    return subprocess.Popen([*argv, *words], cwd=PACKAGES_DIR, **how)


def output(script, folder, hosts):
    return start(script, folder, hosts, stdout=subprocess.PIPE, text=True).communicate(timeout=900)[
        0
    ]


def test_calls_memory_and_bytes_grow_no_faster_than_the_hosts(tmp_path):
    """Each host from the 13th to the 48th costs what those from the 4th to the 12th did."""
    few, some, many = (
        json.loads(output(COUNT, tmp_path / f"{hosts:03}", hosts).splitlines()[-1])
        for hosts in (3, 12, 48)
    )
    print(few, some, many)
    for cost in ("calls", "memory", "written"):
        assert 0 < (many[cost] - some[cost]) / 36 < 1.25 * (some[cost] - few[cost]) / 9, cost


def test_a_drive_that_was_only_found_is_never_given_to_snvme_or_written(tmp_path):
    words = [
        "--level=accept",
        "--allow-destructive",
        SUITES_DIR / "safe",
        SUITES_DIR / "destructive/ladder",
    ]
    assert start(SHOW, tmp_path, 1, *words, stdout=subprocess.DEVNULL).wait(900) == 1
    tests = json.loads((tmp_path / "run/verdict.json").read_text())["hosts"]["n0001"]["tests"]
    given = {(x["suite"], x["via"]) for x in tests if x["target"]}
    ran = {(x["suite"], x["via"]) for x in tests if x["target"] and x["outcome"] != "skipped"}
    assert ran == {("safe", "stock")} and {("safe", "snvme"), ("destructive", "snvme")} < given


def test_a_file_gets_no_line_or_mark_for_each_host(tmp_path):
    text = output(SHOW, tmp_path, 40)
    assert "160 of 160 tests; 0 hosts running, 40 of 40 done" in text
    assert "n[0001-0040] (40 hosts)" in text and "160 passed" in text
    assert "n0007" not in text and "...." not in text and "\x1b" not in text
    assert len(text.splitlines()) < 30


def test_a_terminal_gets_one_line_that_is_rewritten(tmp_path):
    near, far = pty.openpty()
    child = start(SHOW, tmp_path, 12, stdout=far, env={**os.environ, "TERM": "xterm"})
    os.close(far)
    seen = b""
    with open(near, "rb", buffering=0) as terminal, suppress(OSError):
        while data := terminal.read(1 << 16):
            seen += data
    child.wait(60)
    (line,) = [each for each in seen.decode().split("\n") if "hosts running" in each]
    assert line.count("\r\x1b[K") > 12 and "12 of 12 done" in line.rpartition("\x1b[K")[2]
