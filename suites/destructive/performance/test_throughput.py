"""IOPS, bandwidth and latency through user queues. The inventory's limits judge the figures."""

from contextlib import ExitStack

import allure
import pytest

from tutti_native.errors import LIMIT_MISSED
from tutti_native.nvme.metrics import Sample, median, spread, summarise, sweep

from .link import complaint
from .rig import Rig, measure

pytestmark = [
    pytest.mark.destructive,
    pytest.mark.perf,
    pytest.mark.timeout(1800),
    pytest.mark.usefixtures("completions"),
]

MOST_DRIVES = 8


@pytest.fixture
def rigs(drives, site, near_cpus):
    """`rigs(n, queues)`: filled drives. Taking `drives` keeps other targets' tests off the host."""
    with ExitStack() as stack:

        def make(count, queues, at_least=1):
            chosen = drives(count, at_least)
            devices = [drive.bound() for drive in chosen]
            made = []
            for index, (drive, device) in enumerate(zip(chosen, devices, strict=True)):
                near = near_cpus(drive.bdf)
                cpus = near[index :: len(chosen)] or [near[index % len(near)]]
                rig = Rig(device, cpus, emulated=site.in_vm, queues=queues)
                made.append(stack.enter_context(rig))
            # Only now, since data buffers would take the huge pages that the rings need.
            for drive, rig in zip(chosen, made, strict=True):
                with allure.step(f"write {len(rig.span)} blocks of {drive.bdf}, and check them"):
                    rig.fill()
                    rig.verify()
            return made

        yield make


def has_limit(site, prefix):
    return any(name.startswith(prefix) for name in (*site.host.limits, *site.target.limits))


@pytest.mark.parametrize("mode", ["seqread", "randread", "seqwrite", "randwrite"])
@pytest.mark.claim("drive-limits")
def test_sweep(mode, rigs, record, site):
    shapes = sweep(mode)
    (rig,) = rigs(1, max(shape.queues for shape in shapes))
    bandwidths = {}
    for shape in shapes:
        if obstacle := rig.obstacle(shape):
            record.note(f"cpu.{shape} was not measured on {rig.info.disk_name}: {obstacle}")
            continue
        with allure.step(str(shape)):
            (repeats,) = measure([rig], shape, judged=has_limit(site, f"cpu.{shape}."))
        for each in summarise("cpu", shape, repeats):
            record.measure(*each)
        bandwidths[shape] = median([each.mib_s for each in repeats])
    assert bandwidths, f"{rig.info.disk_name} can run none of the {mode} shapes"
    if mode.startswith("seq"):
        # Twins are compared by this. Other load on the host can only lower a repeat, so the best
        # one is the fairest, from a run of its own so that a lucky point of the sweep is not it.
        (repeats,) = measure([rig], max(bandwidths, key=bandwidths.get), judged=True)
        rates = [each.mib_s for each in repeats]
        name = f"cpu.{mode.removeprefix('seq')}.peak_bandwidth"
        record.measure(name, max(rates), "MiB/s", spread(rates))


@pytest.mark.category(LIMIT_MISSED)
@pytest.mark.claim("drive-limits")
def test_read_bandwidth_suits_the_pcie_link(pcie_route, rigs, record, bdf):
    (rig,) = rigs(1, 4)
    (repeats,) = measure([rig], rig.bulk("seqread", 4))
    route, rates = pcie_route(), [each.mib_s for each in repeats]
    record.describe(f"{bdf} link", route.trained)
    share = median(rates) / route.possible_mib_s
    record.measure("cpu.read.link_share", 100 * share, "%", spread(rates))
    wrong = complaint(median(rates), route.trained_mib_s, route.possible_mib_s)
    assert not wrong, (
        f"{bdf} reads {median(rates):.0f} MiB/s over a link at {route.trained} "
        f"({route.trained_mib_s:.0f} MiB/s) that could run at {route.possible}: {wrong}"
    )


@pytest.mark.once
@pytest.mark.claim("drives-together")
def test_several_drives_at_once(rigs, record):
    made = rigs(MOST_DRIVES, 2, at_least=2)
    record.describe("drives measured together", len(made))
    for mode in ("seqread", "randread", "seqwrite", "randwrite"):
        shape = min((rig.bulk(mode, 2) for rig in made), key=lambda each: each.size)
        shape = shape._replace(queues=min(len(rig.queues) for rig in made))
        if shape.random:
            shape = shape._replace(size=4096, depth=min(32, *(r.info.q_depth - 1 for r in made)))
        with allure.step(str(shape)):
            drives = measure(made, shape)
        totals = [Sample.together(repeat) for repeat in zip(*drives, strict=True)]
        for each in summarise("cpu.together", shape, totals):
            record.measure(*each)
        slowest = min(([each.mib_s for each in repeats] for repeats in drives), key=median)
        name = f"cpu.together.{shape}.slowest_drive"
        record.measure(name, median(slowest), "MiB/s", spread(slowest))
