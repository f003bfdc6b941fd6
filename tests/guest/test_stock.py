"""The stock access on a real NVMe driver: each engine, the hold, and reads that write nothing."""

import errno
import os
from pathlib import Path

import pytest

from tutti_native.nvme import CorruptionError, pattern, streams
from tutti_native.nvme.metrics import Shape
from tutti_native.nvme.streams import Lane, Stream
from tutti_native.stock import Engine, StockQueues
from tutti_native.waiting import wait_until
from tutti_qual.access.spans import scratch_span
from tutti_qual.drive.guard import RefusalError
from tutti_qual.host.drives import attribute, describe
from tutti_qual.recorder import Recorder
from tutti_qual.suites.safe import test_reads

pytestmark = [pytest.mark.destructive, pytest.mark.stock, pytest.mark.once, pytest.mark.vm_only]


@pytest.fixture
def polled(bdf, access):
    def reset(queues):
        Path("/sys/module/nvme/parameters/poll_queues").write_text(queues)
        controller = describe(bdf).controller
        (controller / "reset_controller").write_text("1")
        wait_until(lambda: attribute(controller / "state") == "live", 60, "the reset")

    reset("1")
    yield access.disk()._replace(polls=True)
    reset("0")


def test_each_engine_moves_verified_data_and_sees_stale_data(polled):
    span = scratch_span(polled, 1 << 20)
    for engine in Engine:
        with StockQueues(polled, 0, [engine]) as queues:

            def run(mode, write):
                (io,) = queues.add(1, 9)
                stream = Stream(io, queues.allocate, Shape(mode, 65536, 8), span, write=write)
                io.pin(stream.data, stream.struct.data_stride, 8)
                return streams.run([Lane([stream])], nap=1e-4)[0].bytes

            write = pattern.new_write()
            assert (run("seqwrite", write), run("seqread", write)) == (1 << 20, 1 << 20), engine
            with pytest.raises(CorruptionError, match="stale"):
                run("seqread", pattern.new_write())


def test_the_disk_is_held_with_no_queue_open_and_faces_the_guard_after_a_gap(access, drive):
    path = access.disk().disk
    with pytest.raises(OSError) as caught:
        os.open(path, os.O_RDONLY | os.O_EXCL)
    assert caught.value.errno == errno.EBUSY
    drive.let_go()
    other = os.open(path, os.O_RDONLY | os.O_EXCL)
    try:
        with pytest.raises(RefusalError):
            access.queues(1)
    finally:
        os.close(other)


def test_the_read_check_opens_nothing_for_writing(bdf, site, monkeypatch):
    opened, real, record = [], os.open, Recorder()
    monkeypatch.setattr(os, "open", lambda *args: opened.append(args[1]) or real(*args))
    disks = describe(bdf).namespaces
    test_reads.test_every_namespace_reads_from_its_first_block_to_its_last(disks, bdf, site, record)
    assert opened == [os.O_RDONLY | os.O_DIRECT] * len(disks) and record.measurements
