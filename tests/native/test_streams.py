"""The C hot loop: what it issues, what it counts, and what it catches."""

import signal
import threading

import pytest

from tutti_native.errors import DeadlineError
from tutti_native.nvme import CorruptionError, Damage, NvmeError, QueueError, pattern, streams
from tutti_native.nvme.metrics import Histogram, Sample, Shape, summarise
from tutti_native.nvme.streams import Lane, Stream

from .model_drive import ModelDrive

SPAN = range(64, 1088)
MIXED = Shape("mixed", 16384, 8)


def run_one(model, shape, seconds=None, count=None, timeout=20, **options):
    stream = Stream(model.open(16, timeout=timeout), model.allocate, shape, SPAN, **options)
    return streams.run([Lane([stream])], seconds, count=count, nap=1e-4)[0]


def prefill(model, write=5):
    model.media[SPAN.start * 512 : SPAN.stop * 512] = pattern.make(1024 * 512, 64, 512, write)


def test_one_pass_writes_its_span_and_nothing_else(model):
    sample = run_one(model, Shape("seqwrite", 16384, 15), write=5)
    assert (sample.commands, sample.bytes, len(sample.latency)) == (32, 1024 * 512, 32)
    assert model.media == (bytes(64 * 512) + pattern.make(1024 * 512, 64, 512, 5)).ljust(
        len(model.media), b"\0"
    )


def test_random_commands_are_aligned_and_cover_the_span(model):
    run_one(model, Shape("randread", 32768, 8), count=400)
    assert {request.lba for request in model.seen} == set(SPAN[::64])


def test_warm_up_is_not_counted(model):
    stream = Stream(model.open(), model.allocate, Shape("seqread", 4096, 4), SPAN)
    (sample,) = streams.run([Lane([stream])], 0.5, warm_up=0.5, nap=1e-4)
    assert sample.seconds == 0.5
    assert 0 < sample.commands < len(model.seen) - 4


def test_a_verified_read_names_the_wrong_byte(model):
    prefill(model)
    model.media[700 * 512 + 33] ^= 4
    with pytest.raises(CorruptionError, match=r"command 79 on queue 1: block 700 byte 33 "):
        run_one(model, Shape("seqread", 4096, 8), write=5)


@pytest.mark.parametrize(
    ("field", "value", "error"),
    [("status", 0x281, NvmeError), ("completions", 0, DeadlineError), ("cid", 99, QueueError)],
)
def test_one_bad_completion_fails_a_measurement(model, field, value, error):
    model.fault = lambda request: request.lba == 128 and setattr(request, field, value)
    with pytest.raises(error):
        run_one(model, Shape("seqread", 4096, 8), timeout=2 if error is DeadlineError else 20)


@pytest.mark.timeout(120)
def test_a_failure_stops_the_other_threads(model):
    model.fault = lambda request: request.sqid == 2 and setattr(request, "status", 6)
    shape = Shape("randread", 4096, 2)
    lanes = [Lane([Stream(model.open(), model.allocate, shape, SPAN)]) for _ in range(2)]
    with pytest.raises(NvmeError, match=r"queue 2.*internal error"):
        streams.run(lanes, 3600, nap=1e-4)


@pytest.mark.timeout(120)
@pytest.mark.usefixtures("interruptible")
def test_an_interrupt_leaves_nothing_in_flight(model):
    main = threading.get_ident()
    model.fault = lambda request: request is model.seen[0] and signal.pthread_kill(main, 2)
    stream = Stream(model.open(), model.allocate, Shape("randread", 4096, 4), SPAN)
    with pytest.raises(KeyboardInterrupt):
        streams.run([Lane([stream])], 3600, nap=1e-4)
    assert stream.io.queue.in_flight == 0


def test_an_interrupt_while_a_thread_starts_still_waits_for_it(model, monkeypatch):
    stream = Stream(model.open(), model.allocate, Shape("randread", 4096, 4), SPAN)
    start = threading.Thread.start

    def interrupted(thread):
        start(thread)
        thread.join(0.3)
        raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", interrupted)
    with pytest.raises(KeyboardInterrupt):
        streams.run([Lane([stream])], 60, nap=1e-4)
    assert stream.io.queue.in_flight == 0


def mixed_history(seed):
    with ModelDrive() as model:
        prefill(model)
        run_one(model, MIXED, count=500, write=5, seed=seed, sgl=True)
        return [(each.opcode, each.lba, each.blocks) for each in model.seen], model.media


def test_a_seed_replays_a_mixed_stream_whatever_the_completion_order():
    history, media = mixed_history(1)
    assert (history, media) == mixed_history(1)
    assert history != mixed_history(2)[0]
    assert {opcode for opcode, _, _ in history} == {1, 2}
    assert all(lba in SPAN and lba + blocks <= SPAN.stop for _, lba, blocks in history)


def test_a_mixed_stream_catches_a_lost_write(model):
    prefill(model)
    model.fault = lambda request: request.opcode == 1 and request.pieces.clear()
    with pytest.raises(CorruptionError) as caught:
        run_one(model, MIXED, count=5000, write=5)
    assert (caught.value.mismatch.damage, caught.value.mismatch.found_write) == (Damage.STALE, 5)


@pytest.mark.parametrize(
    "shape", [Shape("read", 512, 1), Shape("seqread", 100, 1), Shape("seqread", 512, 16)]
)
def test_an_impossible_shape_is_refused(model, shape):
    with pytest.raises(ValueError, match="read"):
        run_one(model, shape)


@pytest.mark.parametrize("scale", [1, 977, 10**9])
def test_percentiles_are_within_one_percent(scale):
    histogram = Histogram(value * scale for value in range(1, 10001))
    for percent, rank in [(0, 1), (50, 5000), (99, 9900), (99.99, 9999), (100, 10000)]:
        assert histogram.percentile(percent) == pytest.approx(rank * scale, rel=0.008)


def test_one_slow_command_in_5000_shows_only_in_the_last_percentile():
    repeats = [
        Sample(5000, 5000 << 12, seconds, Histogram([100] * 4999 + [1_000_000]))
        for seconds in (1, 2, 4)
    ]
    found = {each.name: each[1:] for each in summarise("cpu", Shape("randread", 4096, 8), repeats)}
    assert found["cpu.randread.4k.qd8.q1.iops"] == (2500, "IOPS", 0.75)
    assert found["cpu.randread.4k.qd8.q1.bandwidth"][:2] == (2500 / 256, "MiB/s")
    assert found["cpu.randread.4k.qd8.q1.latency_p99_9"] == (0.1, "us", 0)
    assert found["cpu.randread.4k.qd8.q1.latency_p99_99"][0] == pytest.approx(1000, rel=0.01)


def test_an_audit_reads_the_whole_span_and_finds_damage_that_no_read_met(model):
    prefill(model)
    stream = Stream(model.open(), model.allocate, Shape("mixed", 12288, 8), SPAN, write=5)
    streams.run([Lane([stream])], count=20, nap=1e-4)
    stream.audit()
    (sample,) = streams.run([Lane([stream])], nap=1e-4)
    assert sample.bytes == len(SPAN) * 512
    model.media[SPAN.stop * 512 - 1] ^= 1
    with pytest.raises(CorruptionError, match=f"block {SPAN[-1]} byte 511 "):
        streams.run([Lane([stream])], nap=1e-4)


def test_an_audit_of_random_writes_reads_those_blocks_and_finds_a_lost_one(model):
    prefill(model, write=4)
    stream = Stream(
        model.open(), model.allocate, Shape("randwrite", 4096, 8), SPAN, write=5, seed=3
    )
    streams.run([Lane([stream])], count=30, nap=1e-4)
    stream.audit()
    streams.run([Lane([stream])], nap=1e-4)
    written, read = ([x.lba for x in model.seen if x.opcode == opcode] for opcode in (1, 2))
    assert written == read and len(read) == 30
    model.media[read[-1] * 512 : (read[-1] + 1) * 512] = pattern.make(512, read[-1], 512, 4)
    with pytest.raises(CorruptionError, match=f"block {read[-1]} .* stale"):
        streams.run([Lane([stream])], nap=1e-4)
