"""What a drive's rounds earn: figures, a plot, and the claim of `burn-in`."""

import time
from dataclasses import replace
from queue import SimpleQueue
from xml.etree import ElementTree

import pytest

from tests.reports.runs import MARKUP
from tests.reports.test_levels import met, rack
from tutti_native.nvme.metrics import Histogram, Sample
from tutti_qual.access.progress import Progress, duration
from tutti_qual.access.steady import WORKLOADS, Course, Written
from tutti_qual.access.steady_report import NotSteadyError, report, require_steady
from tutti_qual.recorder import Recorder
from tutti_qual.reports.charts import rounds_chart
from tutti_qual.reports.levels import standing
from tutti_qual.reports.model import RunRecord
from tutti_qual.reports.overview import render_overview
from tutti_qual.reports.rounds import FULL_ROUND_SECONDS, Rounds
from tutti_qual.reports.verdict import read_verdict, write_verdict
from tutti_qual.runner.measurement_names import can_be_measured

SETTLES, SWINGS = [900, 500, 200, 210, 190, 210, 190], [100, 300] * 12 + [100]
GIB = 1 << 30


def sample(iops):
    """The faster the round, the shorter its commands."""
    return Sample(iops, iops * 4096, 1, Histogram([10**9 // iops]))


def course(*series, seconds=FULL_ROUND_SECONDS, **changes):
    shapes = WORKLOADS["random_4k" if len(series) == 1 else "kv_cache"]
    rounds = [list(map(sample, each)) for each in zip(*series, strict=True)]
    written = [None] * (len(rounds) + 1)
    made = Course(seconds, shapes, GIB, [sample(1000)] * len(shapes), rounds, written, [], True)
    return replace(made, **changes)


def reported(course, emulated=False):
    record, workload = Recorder(), "random_4k" if len(course.shapes) == 1 else "kv_cache"
    report(course, f"cpu.{workload}", emulated, record)
    figures = {each["name"]: each["value"] for each in record.measurements}
    assert all(map(can_be_measured, figures))
    return figures, Rounds.parse(record.rounds)


def kinds(figures):
    return {name.partition(".")[0] for name in figures}


def test_figures_come_from_the_last_five_rounds_alone():
    figures, rounds = reported(course(SETTLES))
    prefix = "steady.cpu.random_4k.write"
    assert (figures[f"{prefix}.iops"], figures[f"{prefix}.drop"]) == (200, 80)
    assert figures[f"{prefix}.latency_p50"] == pytest.approx(5000, rel=0.01)
    assert figures[f"{prefix}.latency_p99_99"] == pytest.approx(1e6 / 190, rel=0.01)
    assert rounds.steady and rounds.series[0].values == tuple(SETTLES)
    assert met(rack("steady", rounds=rounds)) == ["check", "accept", "burn-in", "driver"]


@pytest.mark.parametrize("series", [[SWINGS], [SWINGS, [200] * 25], [[200] * 25, SWINGS]])
def test_unsteady_reads_or_writes_earn_no_steady_figure(series):
    figures, rounds = reported(course(*series))
    assert kinds(figures) == {"burst"} and not rounds.steady
    with pytest.raises(NotSteadyError, match="not steady after 25 rounds"):
        require_steady(course(*series), "0000:08:00.0")


@pytest.mark.parametrize("stopped", [course(SETTLES, verified=False), Course(60)])
def test_rounds_whose_data_was_not_found_sound_earn_nothing(stopped):
    figures, rounds = reported(stopped)
    assert not figures and not rounds.steady


def test_short_rounds_on_a_real_drive_give_no_steady_figure_and_no_claim():
    short = course(SETTLES, SETTLES, seconds=FULL_ROUND_SECONDS - 1)
    figures, rounds = reported(short)
    assert kinds(figures) == {"burst", "shortened"} and not rounds.steady
    level = standing(rack("steady", rounds=rounds, duration=10**5), "burn-in")
    assert "steady state: tested for less than" in level.missing[0]
    assert kinds(reported(short, emulated=True)[0]) == {"burst", "steady"}


def test_a_limit_on_a_steady_figure_holds_back_burn_in_only():
    host = rack("steady", outcome="waived")
    host.inventory = {"limits": {"steady.cpu.random_4k.write.iops": {"min": 1}}}
    assert met(host) == ["check", "accept", "driver"]


@pytest.mark.parametrize(
    ("by_host", "to_media", "expected"),
    [(GIB, 3 * GIB, 3), (0, GIB, None), (GIB, 0, None), (512_000, GIB, None)],
)
def test_write_amplification_is_the_windows_and_needs_counts_that_moved(
    by_host, to_media, expected
):
    written = [Written(0, 0)] * 2 + [Written(GIB + n * by_host, n * to_media) for n in range(6)]
    figures, _ = reported(course(SETTLES, written=written))
    assert figures.get("steady.cpu.random_4k.write_amplification") == expected


def test_the_plot_and_the_deviations_outlast_the_verdict_file(tmp_path):
    _, rounds = reported(course(SWINGS, SWINGS, deviations=[MARKUP]))
    write_verdict(tmp_path, RunRecord(0, True, {"rack": rack("steady", rounds=rounds)}))
    page = render_overview(read_verdict(tmp_path), "run", ())
    assert rounds_chart(rounds) in page and rounds.deviations[-1] in page
    assert MARKUP not in page
    chart = ElementTree.fromstring(rounds_chart(rounds))
    heights = [float(each.get("cy")) for each in chart.findall(".//{*}circle")]
    assert len(heights) == 50 and heights[0] == heights[2] > heights[1]


def test_progress_is_repeated_afresh_while_the_caller_is_busy():
    said = SimpleQueue()
    with Progress(said.put, every=0.001) as progress:
        progress.show(lambda: f"at {time.monotonic_ns()}")
        lines = set()
        while len(lines - {"starting"}) < 3:
            lines.add(said.get(timeout=60))
    assert [duration(n) for n in (-1, 90, 1680, 3599, 45000)] == [
        *("0 s", "90 s", "28 min", "1 h 00 min", "12 h 30 min")
    ]
