"""The layerwise workload's arithmetic, the performance figures, and bad input."""

import itertools
from xml.etree import ElementTree

import pytest

from benchmarks import submission as benchmark
from tutti_native.errors import SetupError
from tutti_native.nvme.metrics import Effort, Shape
from tutti_native.softctrl import Faults
from tutti_native.submit import Batch, Contents, Extent, Opcode, Queues, Request, SoftDrive, Volume
from tutti_native.submit.layerwise import Layerwise
from tutti_native.submit.perf import Load
from tutti_native.submit.timeline import Span, Timeline
from tutti_native.submit.workload import Outcome, Workload

MIB, GIB = 1 << 20, 1 << 30


def test_defaults_are_tuttis():
    work = Workload()
    assert (work.chunks, work.hits, work.chunks * work.chunk_size(4)) == (512, 460, 40 * GIB)
    assert work.fitted(40 * GIB, 4) == work


@pytest.mark.parametrize("drives", [1, 3, 4])
@pytest.mark.parametrize("capacity", [40 * GIB - 1, 12 * GIB, 256 * MIB, MIB])
def test_scaled_workload_fits_and_keeps_hits_and_misses(capacity, drives):
    fit = Workload().fitted(capacity, drives)
    assert capacity / 2 < fit.chunks * fit.chunk_size(drives) <= capacity
    assert 0.8 < fit.hits / fit.chunks <= 0.9
    assert fit.layers == 80 or capacity == MIB


def test_no_room_is_an_error():
    with pytest.raises(SetupError, match="cannot hold"):
        Workload().fitted(4096, 1)


@pytest.mark.parametrize(
    "bad", [{"hit_pct": 100}, {"tensor_kb": 6}, {"layers": 0}, {"ctx_tokens": 9}]
)
def test_senseless_workload_is_refused(bad):
    with pytest.raises(ValueError):
        Workload(**bad)


def test_overlap_is_the_share_of_serial_time_saved():
    io = [Span("read", 0, 0, 0, 3), Span("write", 0, 0, 3, 4)]
    hidden = Outcome(Timeline([*io, Span("compute", 0, 0, 0, 4)]), 600, 100, 700, 4)
    serial = hidden._replace(timeline=Timeline([*io, Span("compute", 0, 0, 4, 8)]))
    assert (hidden.overlap, serial.overlap) == (0.5, 0)
    assert hidden.bandwidths() == {
        "read_by_io_time": 200,
        "write_by_io_time": 100,
        "read_by_wall_time": 150,
        "write_by_wall_time": 25,
    }


def test_steps_keep_their_order_and_are_all_in_the_picture(host):
    work = Workload(layers=11, ctx_tokens=2560, tensor_kb=4, gemm_n=16, compute_us=1)
    drives = [SoftDrive(host, MIB) for _ in range(3)]
    with Layerwise(host, drives, work) as layerwise:
        layerwise.prepare()
        outcome = layerwise.run()
    assert (outcome.bytes_read, outcome.bytes_written) == (22 * 18 * 4096, 22 * 2 * 4096)
    spans = {span[:3]: span for span in outcome.timeline.spans}
    for step in itertools.product(range(2), range(11)):
        read, compute, write = (spans[(lane, *step)] for lane in ("read", "compute", "write"))
        assert read.end <= compute.start <= compute.end <= write.start
    picture = ElementTree.fromstring(outcome.timeline.svg())
    assert len({title.text for title in picture.findall(".//{*}title")}) == 3 * 22


def test_figures_agree_with_the_controller(host):
    drive = SoftDrive(host, 2 * MIB)
    load = Load(Queues(Volume(host, [drive]), 2), MIB, MIB)
    load.write_span()
    media = drive.media.read()
    assert bytes(64) not in media[:MIB] and media[MIB:] == bytes(MIB)
    drive.controller.inject(Faults(delay_us=20_000))
    (sample,) = load.measure(Shape("randread", 8192, 4, 2), Effort(0, 0, 1, MIB))
    assert drive.controller.counters().bytes_read == 2 * sample.bytes  # and as much to warm up
    assert 0.99 * 20e6 <= sample.latency.percentile(1) <= sample.seconds * 1.01e9
    assert sample.iops <= 8 / 0.02  # more would mean more in flight than the shape says


def test_benchmark_says_when_a_figure_is_missed(capsys):
    small = "--accel host --commands 2000 --repeats 1 --drive-mib 1 --layers 2 --gemm-n 16"
    assert benchmark.main(small.split()) == 1
    assert "at least 20: MISSED" in capsys.readouterr().out


def test_bad_arguments_are_refused_before_any_launch(host):
    drive = SoftDrive(host, MIB)
    volume, other = Volume(host, [drive]), Volume(host, [drive])
    queues, buffer, batch = Queues(volume, 1), volume.buffer(4096), volume.flushes(1)
    too_far = Batch.of(host, [Request(0, buffer.memory.size, 4096, Opcode.READ)])
    mistakes = {
        "1 to 4 drives": lambda: Volume(host, [drive] * 5),
        "multiples of 4096": lambda: Volume(host, [drive], stripe_unit=512),
        "no room": lambda: Volume(host, [drive], stripe_unit=2 * MIB),
        "whole 4096-byte blocks": lambda: volume.batch(Opcode.READ, [Extent(0, 100)]),
        f"within {MIB} bytes": lambda: volume.batch(Opcode.READ, [Extent(MIB, 4096)]),
        "out of range": lambda: volume.batch(Opcode.READ, [Extent(0, 4096, -8)]),
        "not 0": lambda: volume.batch(Opcode.READ, []),
        "1 to 256 threads": lambda: Queues(volume, 1, threads=257),
        "another volume": lambda: queues.run(batch, other.buffer(4096)),
        "not a run": lambda: queues.run(batch, buffer, using=range(2)),
        "in_flight=0": lambda: queues.run(batch, buffer, in_flight=0),
        "bytes of buffer": lambda: Contents(volume).fill(too_far, buffer, 1, volume.work.stream),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(ValueError, match=message):
            mistake()
    with pytest.raises(SetupError, match="has only 128"):
        Queues(volume, 129)
    assert drive.controller.counters().commands == 0
