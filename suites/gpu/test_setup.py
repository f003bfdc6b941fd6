"""The host's set-up for a GPU, and the GPU's links."""

import pytest

from tutti_native import traffic
from tutti_native.errors import HOST_SETUP
from tutti_qual.host.fabric import Function, Link
from tutti_qual.suites.common.setup import expect_examined

pytestmark = [pytest.mark.gpu, pytest.mark.subject("setup"), pytest.mark.category(HOST_SETUP)]

PIECE = 64 << 20


@pytest.mark.claim("setup-sound")
def test_the_doctor_has_examined_the_host_for_the_gpu(findings, accel):
    expect_examined(findings)


def slow_links(gpu):
    """The links on the GPU's way up that run below what both of their ends can do."""
    for end in gpu.link_ends:
        now, best = end.link("current"), end.link("max")
        port = end.bridges[-1].link("max") if end.bridges else None
        if now and best and port:
            both = Link(min(best.speed, port.speed), min(best.width, port.width))
            if now.speed < both.speed or now.width < both.width:
                yield f"{end} runs at {now}, and could run at {both}"


@pytest.mark.claim("links-clean")
def test_the_gpus_links_show_no_errors_and_keep_their_speed_under_load(accel, path_watch):
    """Errors since boot fail it here, and errors under these copies fail it afterwards."""
    path_watch.check_history()
    host, device, stream = accel.pinned(PIECE), accel.malloc(PIECE), accel.stream()
    for _ in range(1 if accel.emulated else 128):
        stream.copy_raw(device.address, host.address, PIECE)
        stream.copy_raw(host.address, device.address, PIECE)
        stream.synchronize(what="copies over the GPU's link")
        traffic.add(2 * PIECE)
    slow = list(slow_links(Function(accel.bdf.sysfs.resolve()))) if accel.bdf else []
    assert not slow, (
        f"straight after copies in both directions, {'; '.join(slow)}. "
        "Reseat the GPU, and check its riser and the firmware's slot settings."
    )
