"""The drive returns data through the kernel's own driver."""

import pytest

from tutti_native.direct import DirectFile
from tutti_native.errors import SetupError
from tutti_qual.access.sampling import Readings, sample
from tutti_qual.drive.formats import require_readable
from tutti_qual.host.drives import describe

pytestmark = [pytest.mark.safe, pytest.mark.stock, pytest.mark.claim("drive-reads")]

PLACES, EMULATED_PLACES, LEAST_PLACES = 1024, 16, 8
SECONDS = 30
FIGURES = {"p50": 50, "p99": 99, "max": 100}


@pytest.fixture
def disks(bdf):
    require_readable(bdf)
    drive = describe(bdf)
    if found := [disk for disk in drive.namespaces if disk.size_bytes]:
        return found
    raise SetupError(
        f"{bdf} shows no disk to read; its driver is {drive.driver or 'none'}. Attach a "
        f"namespace, or give the drive to nvme with `tutti-qual recover {bdf}`."
    )


@pytest.mark.measures("reads.errors", "reads.(|unwritten.)latency_(p50|p99|max)")
def test_every_namespace_reads_from_its_first_block_to_its_last(disks, bdf, site, record):
    """What the blocks hold is not judged, since the drive may be in use."""
    found = Readings()
    count = max((EMULATED_PLACES if site.in_vm else PLACES) // len(disks), LEAST_PLACES)
    for disk in disks:
        with DirectFile(disk.path, disk.block_size) as file:
            sample(file, count, SECONDS / len(disks), site.seed, found)
    record.describe(f"{bdf} reads", found)
    record.measure("reads.errors", len(found.faults), "errors")
    for name, latency in (("reads", found.of_data), ("reads.unwritten", found.of_blanks)):
        for figure, percent in FIGURES.items() if latency else ():
            record.measure(f"{name}.latency_{figure}", latency.percentile(percent) / 1000, "us")
    if found.of_blanks and not found.of_data and not site.in_vm:
        record.note(
            "a drive was blank wherever it was read. It answers for unwritten blocks without its "
            "media, so its reads.unwritten figures say nothing of the media"
        )
    assert not found.faults, (
        f"read {bdf} with --seed {site.seed}: expected data, saw\n  "
        + "\n  ".join(found.faults)
        + "\nLook at the kernel log and the drive's SMART log."
    )
