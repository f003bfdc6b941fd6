"""Linux moves data between a drive and another's memory buffer, and judges the route itself."""

import itertools
import os

import pytest

from tutti_native.direct import DirectFile
from tutti_native.errors import HOST_SETUP
from tutti_qual.access.spans import scratch_span
from tutti_qual.access.stock import StockAccess
from tutti_qual.host import p2pdma
from tutti_qual.host.fabric import Fabric, Function
from tutti_qual.host.machine import Machine

pytestmark = [pytest.mark.destructive, pytest.mark.stock, pytest.mark.once]

_ANSWERS = {True: "moved verified data", False: "refused", None: "not offered for this disk"}


def function_at(bdf):
    return Function(bdf.sysfs.resolve())


@pytest.fixture
def lacks_a_memory_buffer(site):
    scratch = [function_at(target.bdf) for target in site.host.targets if target.scratch]
    if not any(map(p2pdma.lends_memory, scratch)):
        return "no scratch target lends a controller memory buffer, which takes CONFIG_PCI_P2PDMA"


@pytest.mark.needs("a_memory_buffer")
@pytest.mark.subject("setup")
@pytest.mark.category(HOST_SETUP)
def test_p2pdma_agrees_with_the_topology_and_the_acs_finding(drives, site, record):
    scratch = drives(len(site.host.targets), at_least=2)
    disks = {function_at(each.bdf): StockAccess(each.bdf, each).disk() for each in scratch}
    fabric, allowed = Fabric.scan(Machine()), {}
    for pair in itertools.permutations(disks, 2):
        (drive, lender), info = pair, disks[pair[0]]
        if not p2pdma.lends_memory(lender):
            continue
        with DirectFile(info.disk, info.block_size, os.O_RDWR) as disk:
            answer = p2pdma.is_allowed(disk, scratch_span(info, p2pdma.SIZE).start, lender)
        seen = p2pdma.detour(fabric, pair) or "a direct route"
        record.describe(f"P2PDMA of {drive} with {lender}", f"{_ANSWERS[answer]}; {seen}")
        if answer is not None:
            allowed[pair] = answer
    if not allowed:
        pytest.skip("the kernel offers P2PDMA for none of these disks, as for multipath ones")
    wrong = p2pdma.disagreements(fabric, allowed)
    assert not wrong, "\n".join(
        [*wrong, "Do not trust the distances or the ACS finding here. Compare with `lspci -tvvv`."]
    )
