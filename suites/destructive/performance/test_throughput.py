"""IOPS, bandwidth and latency. The inventory's limits judge the figures."""

from contextlib import ExitStack

import allure
import pytest

from tutti_native.errors import LIMIT_MISSED
from tutti_native.nvme.metrics import Sample, median, spread, summarise, sweep
from tutti_qual.access.timed import fill_together, measure

from .link import complaint

pytestmark = [
    pytest.mark.destructive,
    pytest.mark.perf,
    pytest.mark.timeout(1800),
]


@pytest.fixture
def filled(accesses, near_cpus):
    """`filled(n, queues)`. Taking `accesses` keeps other targets' tests off the host."""
    with ExitStack() as stack:

        def make(count, queues, at_least=1):
            chosen = accesses(count, at_least)
            for drive in chosen:
                drive.disk()  # a bind reserves huge pages, so all come before any ring
            among = [drive.bdf for drive in chosen]
            made = [
                stack.enter_context(drive.timed(near_cpus(drive.bdf, among), queues))
                for drive in chosen
            ]
            # Only now, since data buffers would take the huge pages that the rings need.
            with allure.step(f"write a span of {', '.join(map(str, among))}, and check it"):
                fill_together(made)
            return made

        yield make


def has_limit(site, prefix):
    return any(name.startswith(prefix) for name in (*site.host.limits, *site.target.limits))


@pytest.mark.parametrize("mode", ["seqread", "randread", "seqwrite", "randwrite"])
@pytest.mark.claim("drive-limits")
@pytest.mark.measures("(cpu|stock).{sweep}.{figure}", "(cpu|stock).(read|write).peak_bandwidth")
def test_sweep(mode, filled, access, record, site):
    shapes = sweep(mode)
    (io,) = filled(1, max(shape.queues for shape in shapes))
    bandwidths = {}
    for shape in shapes:
        if obstacle := io.obstacle(shape):
            record.note(f"{access.source}.{shape} was not measured on {io.info.disk}: {obstacle}")
            continue
        with allure.step(str(shape)):
            (repeats,) = measure([io], shape, judged=has_limit(site, f"{access.source}.{shape}."))
        for each in summarise(access.source, shape, repeats):
            record.measure(*each)
        bandwidths[shape] = median([each.mib_s for each in repeats])
    assert bandwidths, f"{io.info.disk} can run none of the {mode} shapes"
    if mode.startswith("seq"):
        # Twins are compared by this. Other load on the host can only lower a repeat, so the best
        # one is the fairest, from a run of its own so that a lucky point of the sweep is not it.
        (repeats,) = measure([io], max(bandwidths, key=bandwidths.get), judged=True)
        rates = [each.mib_s for each in repeats]
        name = f"{access.source}.{mode.removeprefix('seq')}.peak_bandwidth"
        record.measure(name, max(rates), "MiB/s", spread(rates))


@pytest.mark.category(LIMIT_MISSED)
@pytest.mark.claim("drive-limits")
@pytest.mark.measures("(cpu|stock).read.link_share")
def test_read_bandwidth_suits_the_pcie_link(pcie_route, filled, access, record, bdf):
    (io,) = filled(1, 4)
    (repeats,) = measure([io], io.bulk("seqread", 4))
    route, rates = pcie_route(), [each.mib_s for each in repeats]
    record.describe(f"{bdf} link", route.trained)
    share = median(rates) / route.possible_mib_s
    record.measure(f"{access.source}.read.link_share", 100 * share, "%", spread(rates))
    wrong = complaint(median(rates), route.trained_mib_s, route.possible_mib_s)
    assert not wrong, (
        f"{bdf} reads {median(rates):.0f} MiB/s over a link at {route.trained} "
        f"({route.trained_mib_s:.0f} MiB/s) that could run at {route.possible}: {wrong}"
    )


@pytest.mark.once
@pytest.mark.claim("drives-together")
@pytest.mark.measures("(cpu|stock).together.{shape}.({figure}|slowest_drive)")
def test_several_drives_at_once(filled, access, record, site):
    made = filled(max(2, len(site.host.targets)), 2, at_least=2)
    record.describe("drives measured together", len(made))
    if (cores := len({cpu for io in made for cpu in io.cpus})) < len(made) and not access.emulated:
        record.note(f"{len(made)} drives shared {cores} cores, which may limit their joint figures")
    for mode in ("seqread", "randread", "seqwrite", "randwrite"):
        shape = min((io.bulk(mode, 2) for io in made), key=lambda each: each.size)
        shape = shape._replace(queues=min(io.largest.queues for io in made))
        if shape.random:
            shape = shape._replace(size=4096, depth=min(32, *(r.largest.depth for r in made)))
        with allure.step(str(shape)):
            drives = measure(made, shape)
        totals = [Sample.together(repeat) for repeat in zip(*drives, strict=True)]
        for each in summarise(f"{access.source}.together", shape, totals):
            record.measure(*each)
        slowest = min(([each.mib_s for each in repeats] for repeats in drives), key=median)
        name = f"{access.source}.together.{shape}.slowest_drive"
        record.measure(name, median(slowest), "MiB/s", spread(slowest))
