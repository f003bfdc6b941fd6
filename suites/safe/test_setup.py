"""The host's set-up for a drive, and the drive's links. No module is loaded."""

import pytest

from tutti_native.direct import DirectFile
from tutti_native.errors import HOST_SETUP
from tutti_qual.host.drives import describe
from tutti_qual.suites.common.setup import expect_examined

pytestmark = [
    pytest.mark.safe,
    pytest.mark.stock,
    pytest.mark.subject("setup"),
    pytest.mark.category(HOST_SETUP),
]

PIECE = 1 << 20


@pytest.mark.claim("setup-sound")
def test_the_doctor_has_examined_the_host_for_the_drive(findings):
    expect_examined(findings)


@pytest.mark.gpu
@pytest.mark.claim("setup-sound")
def test_the_doctor_has_examined_the_way_from_the_drive_to_the_gpu(findings, gpus, gpu_index):
    gpus.profile_of(gpu_index)
    expect_examined(findings)


@pytest.mark.claim("links-clean")
def test_the_drives_links_show_no_errors(bdf, site, path_watch):
    """Errors since boot fail it here, and errors under these reads fail it afterwards."""
    path_watch.check_history()
    for disk in [each for each in describe(bdf).namespaces if each.size_bytes][:1]:
        span = min(disk.size_bytes, (4 if site.in_vm else 1024) * PIECE)
        with DirectFile(disk.path, disk.block_size) as file:
            for start in range(0, span - PIECE + 1, PIECE):
                file.read(start // disk.block_size, PIECE // disk.block_size)
