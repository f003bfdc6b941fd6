"""The GPU's runtime exports device memory as a dma-buf. Needs no SSD."""

import os
from pathlib import Path

import pytest

from tutti_native.accel.dmabuf import export
from tutti_native.submit.drive import device_allocator
from tutti_native.submit.kernels import MAP_PAGE

from ..common.expect import said

pytestmark = pytest.mark.gpu

SIZE = 4 << 20


@pytest.mark.needs("dmabuf_export")
@pytest.mark.parametrize("start", [0, MAP_PAGE], ids=["whole", "part"])
def test_device_memory_is_exported_as_a_dmabuf(accel, record, start):
    """Each ring is a part of a larger allocation."""
    with export(accel, device_allocator(accel)(start + SIZE).part(start)) as exported:
        size = os.lseek(exported.fd, 0, os.SEEK_END)
        facts = Path(f"/proc/self/fdinfo/{exported.fd}").read_text()
    done = f"exported {SIZE} bytes of {accel}"
    assert "exp_name:" in facts, said(done, "a dma-buf", facts)
    assert size >= exported.offset + SIZE, said(
        done, f"them at {exported.offset}", f"{size} in all"
    )
    record.describe(f"gpu {accel.index} dma-buf exporter", facts.split("exp_name:")[1].split()[0])
