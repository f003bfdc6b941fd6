"""The drive returns data through the kernel's own driver."""

import pytest

from tutti_native.direct import DirectFile
from tutti_native.errors import HOST_SETUP, SetupError
from tutti_qual.host.drives import describe

pytestmark = [
    pytest.mark.safe,
    pytest.mark.stock,
    pytest.mark.claim("drive-reads"),
    pytest.mark.category(HOST_SETUP),
]

PLACES = 16
BYTES_AT_EACH = 128 << 10


@pytest.fixture
def disks(bdf):
    drive = describe(bdf)
    if found := [disk for disk in drive.namespaces if disk.size_bytes]:
        return found
    raise SetupError(
        f"{bdf} shows no disk to read; its driver is {drive.driver or 'none'}. Attach a "
        f"namespace, or give the drive to nvme with `tutti-qual recover {bdf}`."
    )


def test_every_namespace_reads_from_its_first_block_to_its_last(disks, bdf):
    """What the blocks hold is not judged, since the drive may be in use."""
    for disk in disks:
        with DirectFile(disk.path, disk.block_size) as file:
            count = min(BYTES_AT_EACH // disk.block_size, file.blocks)
            for lba in ((file.blocks - count) * n // (PLACES - 1) for n in range(PLACES)):
                try:
                    file.read(lba, count)
                except OSError as error:
                    raise AssertionError(
                        f"read {count} blocks at {lba} of {disk.path} on {bdf}: expected data, "
                        f"saw {error.strerror}. Look at the kernel log and the drive's SMART log."
                    ) from None
