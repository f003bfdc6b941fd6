"""Checked random reads and writes from many queues, for as long as --soak says."""

import time

import pytest

from tutti_native.errors import DATA_CORRUPTION, QualError
from tutti_native.nvme.metrics import MIB
from tutti_qual.access.timed import EMULATED_NAP

from ...common.expect import said

pytestmark = [
    pytest.mark.destructive,
    pytest.mark.soak,
    pytest.mark.category(DATA_CORRUPTION),
]

QUEUES = 16
# The table of last writes takes 9 bytes a block, so 36 MiB at most however long the soak runs.
MOST_BLOCKS = 1 << 22
PROGRESS_SECONDS = 10


def soak(io, seconds, seed, progress):
    shape = io.bulk("mixed", QUEUES)._replace(depth=min(8, io.largest.depth))
    # Other targets may be soaking on the same CPUs, so the threads float and do not spin.
    workload = io.workload(shape, write=io.write, seed=seed, pinned=False)
    started, moved = time.monotonic(), 0
    while (left := started + seconds - time.monotonic()) > 0:
        (part,) = io.run([workload], min(left, PROGRESS_SECONDS), nap=EMULATED_NAP)
        moved += part.bytes
        if left > PROGRESS_SECONDS:
            progress(
                f"soak: {time.monotonic() - started:.0f} of {seconds:g} s, {moved / MIB:,.0f} MiB, "
                f"{part.iops:,.0f} IOPS"
            )
    commands = workload.issued
    workload.audit()
    io.run([workload], nap=EMULATED_NAP)
    return commands, moved


@pytest.mark.measures("(|stock.)soak.(commands|moved)")
def test_soak(access, bdf, site, near_cpus, record):
    seconds = site.soak_seconds or (0.5 if site.in_vm else 20)
    span = 16 * MIB if site.in_vm else MOST_BLOCKS * access.disk().block_size
    record.describe("soak seed", site.seed)
    with access.timed(near_cpus(bdf), QUEUES, span) as io:
        io.fill()
        try:
            commands, moved = soak(io, seconds, site.seed, record.progress)
        except QualError as error:
            failure = QualError(
                f"{error}. To send the same commands again: --tgt {bdf} --seed {site.seed} "
                f"--via {access.name} --soak {2 * seconds:g} -k test_soak"
            )
            failure.category = error.category
            raise failure from error
    assert commands, said(f"soaked {bdf} for {seconds:g} s", "some commands", "none")
    name = "soak" if access.name == "snvme" else f"{access.source}.soak"
    record.measure(f"{name}.commands", commands, "commands")
    record.measure(f"{name}.moved", moved / MIB, "MiB")
