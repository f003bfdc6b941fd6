"""Verified load in each mode. The figures are reported; only the inventory limits them."""

from dataclasses import replace

import pytest

from tutti_native.gds.kinds import Verdict
from tutti_native.gds.load import MODES, Job, Load, LoadFile
from tutti_native.gds.load.result import GIB, path_of
from tutti_native.nvme.metrics import MIB, Effort
from tutti_qual.reports.gds import report_loads

REAL = Effort(warm_up=0.2, seconds=0.5, repeats=3, span=GIB)
EMULATED = Effort(warm_up=0.002, seconds=0.005, repeats=2, span=8 * MIB)
LARGE = Job("direct", MIB, threads=8, verify=True)
SMALL = replace(LARGE, size=64 << 10, random=True)
FIGURES = "verified.({figure}|cpu)"

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.perf,
    pytest.mark.claim("gds-path"),
    pytest.mark.needs("direct_io"),
    pytest.mark.timeout(1800),
]


@pytest.fixture
def measure(gds, gds_proof, gds_host, accel, site, record):
    """Runs jobs in turn. Any failed transfer or wrong byte raises."""
    emulated = gds.library.emulated or accel.emulated
    effort, proofs = EMULATED if emulated else REAL, gds_host.proofs(accel.index, gds_host.folder)

    def repeats(job, file):
        with Load(job, file, accel, gds, proofs) as load:
            load.run(effort.warm_up)
            return [load.run(effort.seconds) for _ in range(effort.repeats)]

    def run(jobs):
        with LoadFile(gds_host.folder, effort.span) as file:
            found = [repeats(job, file) for job in jobs]
        report_loads(record, accel.index, found, emulated)
        # What a probe has shown to bounce has failed its own test.
        for job, path in zip(jobs, map(path_of, found), strict=True):
            bounced = path and path.verdict in (Verdict.BOUNCED, Verdict.MIXED)
            if bounced and all(proofs[kind].is_direct for kind in job.kinds):
                assert site.host.gds_accept_compat, f"under load, {job} was {path}"

    return run


def both_ways(job, **changes):
    return [replace(job, write_percent=percent, **changes) for percent in (0, 100)]


@pytest.mark.measures(
    f"gpu{{n}}.load.(direct|staged|cpu).(seqread|seqwrite).1024k.t8.{FIGURES}",
    f"gpu{{n}}.load.(direct|staged|cpu).(randread|randwrite|randmix30).64k.t8.{FIGURES}",
)
@pytest.mark.parametrize("mode", MODES)
def test_load_in_each_mode(measure, mode):
    mix = replace(SMALL, mode=mode, write_percent=30)
    measure([*both_ways(LARGE, mode=mode), *both_ways(SMALL, mode=mode), mix])


@pytest.mark.measures(
    f"gpu{{n}}.load.direct.(randread|randwrite).64k.t8.(batch8|stream8|unregistered).{FIGURES}"
)
@pytest.mark.parametrize(
    "changes",
    [
        pytest.param(
            {"call": "batch", "depth": 8}, id="batches", marks=pytest.mark.needs("batches")
        ),
        pytest.param(
            {"call": "stream", "depth": 8}, id="streams", marks=pytest.mark.needs("streams")
        ),
        pytest.param({"registered": False}, id="unregistered"),
    ],
)
def test_load_through_each_other_call(measure, changes):
    measure(both_ways(SMALL, **changes))
