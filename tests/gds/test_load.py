"""The load generator on HOST and on a stand-in library: what it moves, and what it must catch."""

import itertools
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tutti_native import numa
from tutti_native.accel import Accelerator
from tutti_native.errors import DeadlineError, SetupError
from tutti_native.gds._gds import ffi, lib
from tutti_native.gds.flavours import CUFILE
from tutti_native.gds.hostfiles import HostFiles
from tutti_native.gds.library import Driver, GdsLibrary
from tutti_native.gds.load import MODES, Job, JobError, Load, LoadFile, Target, lane, run_together
from tutti_native.gds.load.job import CALLS
from tutti_native.gds.results import GdsError
from tutti_native.gds.verify import WrongDataError
from tutti_native.nvme import pattern

SIZE, BLOCKS = 64 << 10, 43  # which no thread count, depth or bank divides


@pytest.fixture
def file(folder):
    with LoadFile(folder, SIZE * BLOCKS) as made:
        yield made
    assert os.listdir(folder) == []


@pytest.fixture
def make(file):
    with Accelerator() as accel, ExitStack() as stack:

        def load(mode, target=file, files=None, size=SIZE, threads=2, **settings):
            job = Job(mode, size, threads, **settings)
            return stack.enter_context(Load(job, target, accel, files or HostFiles()))

        load.stack = stack
        yield load


@pytest.fixture
def through_library(install, make):
    def load(call, fault="", **settings):
        install("cuda", fault=fault)
        driver = make.stack.enter_context(Driver(GdsLibrary(CUFILE)))
        settings = {"depth": 1 if call == "plain" else 3, **settings}
        return make("direct", files=driver, call=call, **settings)

    return load


def put(file, offset, data):
    with open(file.path, "r+b", buffering=0) as opened:
        os.pwrite(opened.fileno(), data, offset)
        os.fsync(opened.fileno())


def versions(file, size=SIZE):
    """How often each block was rewritten, by what the file itself holds."""
    data, found = file.path.read_bytes(), []
    for at in range(0, len(data) - size + 1, size):
        mismatch = pattern.find_mismatch(data[at : at + size], at // 512, 512, file.write)
        assert not mismatch or mismatch.damage is pattern.Damage.STALE
        found.append(mismatch.found_write - file.write if mismatch else 0)
    return found


def spoil(file, damage, write):
    """The last sector, which a loop that forgot its last bank would miss."""
    lba = file.size // 512 - 1
    data = pattern.make(512, lba - (damage == "misplaced"), 512, write - (damage == "stale"))
    data[511] ^= damage == "corrupt"
    put(file, lba * 512, data)
    return f"sector at byte {lba * 512} is wrong.* is {damage}"


@pytest.mark.parametrize("random", [False, True], ids=["sequential", "random"])
@pytest.mark.parametrize("queued", [{}, {"call": "batch", "depth": 3}], ids=["plain", "batch"])
@pytest.mark.parametrize("mode", MODES)
def test_a_pass_moves_each_block_once(make, file, mode, queued, random):
    written = make(mode, random=random, write_percent=100, verify=True, **queued).run()
    assert versions(file) == [1] * BLOCKS
    read = make(mode, random=random, verify=True, **queued).run()
    assert (written.writes.bytes, written.reads.bytes) == (file.size, 0)
    assert (read.reads.commands, len(read.reads.latency), read.writes.bytes) == (BLOCKS, BLOCKS, 0)
    assert 0 < read.reads.latency.percentile(50) < read.reads.seconds * 1e9
    assert read.cpu_per_gib == pytest.approx(read.cpu_seconds * (1 << 30) / file.size)


@pytest.mark.parametrize("mode", MODES)
def test_timed_mixes_count_just_the_writes_that_reached_the_file(make, file, mode):
    load = make(mode, size=4096, random=True, write_percent=30, verify=True)
    results = [load.run(seconds) for seconds in (1e-9, 0.01, None, 0.003)]
    writes = sum(each.writes.commands for each in results)
    assert sum(versions(file, 4096)) == writes
    assert 0.2 < writes / sum(each.total.commands for each in results) < 0.4
    assert results[0].total.commands == 2 and results[1].total.seconds >= 0.01


@pytest.mark.parametrize("random", [False, True])
def test_the_order_is_the_one_asked_for(make, file, random):
    load, order = make("cpu", threads=1, random=random, write_percent=100, verify=True), []
    for _ in range(12):
        load.run(1e-9)
        order += {block for block, n in enumerate(versions(file)) if n} - {*order}
    assert len(order) == 12 and (order != sorted(order)) == random


@pytest.mark.parametrize("damage", ["corrupt", "misplaced", "stale"])
@pytest.mark.parametrize("mode", MODES)
class TestVerification:
    def test_of_reads(self, make, file, mode, damage):
        words = spoil(file, damage, file.write)
        make(mode).run()
        with pytest.raises(WrongDataError, match=words):
            make(mode, verify=True).run()

    def test_of_writes(self, make, file, mode, damage, monkeypatch):
        monkeypatch.setattr(os, "fdatasync", lambda _: spoil(file, damage, file.write + 1))
        with pytest.raises(WrongDataError, match=f"reading back {mode}.* is {damage}"):
            make(mode, write_percent=100, verify=True).run()


@pytest.mark.parametrize("call", CALLS)
class TestThroughALibrary:
    def test_a_mix_is_sound(self, through_library, file, call):
        result = through_library(call, write_percent=50, random=True, verify=True).run()
        assert result.total.commands == BLOCKS and sum(versions(file)) == result.writes.commands

    @pytest.mark.parametrize(
        ("fault", "words"),
        [
            ("corrupt", "is corrupt"),
            ("misplaced-read", "is misplaced"),
            ("lost-read", "never arrived"),
            ("corrupt-write", "reading back.* is corrupt"),
            ("misplaced-write", "reading back.* is misplaced"),
            ("lost-write", "reading back.* is stale"),
        ],
    )
    def test_wrong_data_is_named(self, through_library, call, fault, words):
        percent = 100 * ("write" in fault)
        with pytest.raises(WrongDataError, match=words):
            through_library(call, fault, threads=1, write_percent=percent, verify=True).run()

    def test_a_short_or_failed_transfer_ends_the_run(self, through_library, call, monkeypatch):
        load = through_library(call, "short")
        with pytest.raises(GdsError, match=r"read of 65536 bytes at \d+ failed with short count"):
            load.run(60)
        with pytest.raises(ValueError, match="has failed"):
            load.run()
        monkeypatch.setenv("GDS_RESULT", "-5044")
        with pytest.raises(GdsError, match="5044: the I/O failed"):
            through_library(call).run(60)


@pytest.mark.parametrize(
    ("call", "fault", "words"),
    [
        ("batch", "timed-out", "its state is timeout"),
        ("batch", "foreign-cookie", "cookie of no transfer"),
        ("batch", "never-reaped", "waiting for a batch"),
        ("stream", "never-stored", "no result was stored"),
    ],
)
def test_a_queue_that_misbehaves_is_named(through_library, call, fault, words):
    load = through_library(call, fault)
    for thread in load._threads if fault == "never-reaped" else ():
        thread.lane.struct.timeout_ns = 1
    with pytest.raises((GdsError, DeadlineError), match=words):
        load.run()


def test_a_lost_read_is_caught_where_the_buffer_last_held_that_block(through_library, monkeypatch):
    load = through_library("plain", size=SIZE * BLOCKS, threads=1, verify=True)
    load.run()
    monkeypatch.setenv("GDS_FAULT", "lost-read")
    with pytest.raises(WrongDataError, match="never arrived"):
        load.run()


@pytest.mark.parametrize("mode", ["staged", "cpu"])
@pytest.mark.parametrize("size", [SIZE, SIZE * BLOCKS], ids=["another_block", "the_same_block"])
@pytest.mark.parametrize(
    ("lost", "words"),
    [
        (slice(None), "never arrived"),
        (slice(700, None), "never arrived"),
        (slice(576, 640), "is corrupt"),
    ],
    ids=["all", "the_end", "within_a_sector"],
)
def test_lost_bytes_are_caught_whatever_host_memory_held(make, mode, size, lost, words):
    load, calls = make(mode, size=size, threads=1, verify=True), itertools.count()
    struct = load._threads[0].lane.struct

    @ffi.callback(ffi.typeof(struct.plain[0]))
    def read(fd, base, size, offset, skip):
        slot = memoryview(ffi.buffer(ffi.cast("char *", base) + skip, size))
        held = bytes(slot)
        moved = os.preadv(int(ffi.cast("intptr_t", fd)), [slot], offset)
        if next(calls) == 20:  # by now each slot has been used
            slot[lost] = held[lost]
        return moved

    struct.way, struct.plain[0] = lib.TL_PLAIN, read
    with pytest.raises(WrongDataError, match=words):
        load.run(30)


@pytest.mark.parametrize("percent", [0, 100], ids=["to_the_gpu", "from_the_gpu"])
def test_a_lost_copy_is_caught(make, percent):
    load = make("staged", threads=1, write_percent=percent, verify=True)
    struct = load._threads[0].lane.struct
    struct.copy = kept = ffi.callback(ffi.typeof(struct.copy), lambda *_: 0)  # noqa: F841
    with pytest.raises(WrongDataError):
        load.run()


def releases_nothing(load, own, monkeypatch):
    calls = []
    with monkeypatch.context() as patch:
        patch.setattr(own.accel, "call", lambda *call: calls.append(call))
        patch.setattr(own._driver.library, "call", lambda *call: calls.append(call))
        for each in (load, own._driver, own.accel):
            each.close()
    return not calls


def test_a_call_that_never_returns_meets_a_deadline(through_library, monkeypatch):
    load, ended = through_library("plain", threads=1), threading.Event()
    own = load._threads[0].lane
    stuck = ffi.callback(ffi.typeof(own.struct.plain[0]), lambda *_: ended.wait(60) * SIZE)
    own.struct.plain[0] = stuck
    monkeypatch.setattr(own, "wait", lambda _: lane.Lane.wait(own, 0.02))
    with pytest.raises(DeadlineError, match="waiting for a read or write"):
        load.run()
    assert releases_nothing(load, own, monkeypatch)
    ended.set()
    assert own.idle.wait(60)


def test_a_batch_that_cannot_be_polled_keeps_its_memory(through_library, monkeypatch):
    load = through_library("batch", threads=1)
    own = load._threads[0].lane
    own.struct.poll = kept = ffi.callback(ffi.typeof(own.struct.poll), lambda *_: (5022, 0))  # noqa: F841
    with pytest.raises(GdsError, match="BatchIOGetStatus"):
        load.run()
    assert releases_nothing(load, own, monkeypatch)


@pytest.mark.usefixtures("interruptible")
def test_an_interrupt_stops_the_threads(make):
    load = make("staged")
    threading.Timer(0.1, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        load.run(120)
    assert not any(thread.lane.is_stuck for thread in load._threads)


def test_a_file_is_filled_anew_when_its_contents_are_not_known(make, file):
    make("cpu", write_percent=100, verify=True).run()
    readers = [make("staged", verify=True), make("cpu", size=4096, verify=True)]
    assert [each.reads.bytes for each in run_together(readers)] == [file.size] * 2
    make("staged", write_percent=100).run()
    assert bytes(512) not in file.path.read_bytes()
    assert readers[0].run().reads.bytes == file.size


def test_loads_are_made_and_run_from_several_threads(make, file):
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda mode: make(mode, verify=True).run(), MODES)
    assert [each.reads.bytes for each in results] == [file.size] * 3


def test_someone_elses_descriptor_is_only_read_and_only_in_its_range(make, file):
    put(file, SIZE - 1, b"x")
    put(file, 5 * SIZE, b"x")
    fd = file.scratch.open(file.path)
    assert make("staged", Target(fd, 4 * SIZE, SIZE, file.write), verify=True).run().reads.bytes
    with pytest.raises(JobError, match="only read"):
        make("staged", Target(file.fd, file.size), write_percent=1)
    with pytest.raises(JobError, match="cannot be verified"):
        make("staged", Target(fd, file.size), verify=True)
    with pytest.raises(GdsError, match="short count 0"):
        make("cpu", Target(fd, file.size, SIZE), call="batch", depth=2).run()
    with open(file.path) as cached, pytest.raises(SetupError, match="page cache"):
        Target(cached.fileno(), file.size)


@pytest.mark.parametrize(
    ("mode", "settings", "words"),
    [
        ("gds", {}, "none of direct"),
        ("cpu", {"size": 5000}, "multiple of 4 KiB"),
        ("cpu", {"threads": 0}, "threads must be from 1"),
        ("cpu", {"threads": BLOCKS + 1}, "Make the file larger"),
        ("cpu", {"depth": 2}, "depth of 1"),
        ("staged", {"call": "stream"}, "only the direct mode"),
        ("direct", {"call": "stream"}, "needs a GDS library"),
    ],
)
def test_a_job_that_cannot_run_is_refused(make, mode, settings, words):
    with pytest.raises(JobError, match=words):
        make(mode, **settings)


def test_a_writer_shares_no_file_and_batches_fit_the_bounce_pool(make, through_library):
    with pytest.raises(JobError, match="cannot share"):
        run_together([make("cpu"), make("cpu", write_percent=1)])
    with pytest.raises(JobError, match="bounce buffers for 3 transfers"):
        through_library("batch", "small-pool", size=4096, depth=2)


def test_threads_stay_on_their_node(through_library, tmp_path, monkeypatch):
    allowed, seen = os.sched_getaffinity(0), set()
    (tmp_path / "node1/port/gpu").mkdir(parents=True)
    for name in ("cpulist", "local_cpulist"):
        (tmp_path / "node1" / name).write_text(f"{max(allowed)},9000-9001\n")
    monkeypatch.setattr(numa, "NODES", tmp_path)
    assert numa.cpus_near(tmp_path / "node1/port/gpu") == {max(allowed)}
    load = through_library("plain", threads=1, node=1)
    calls = load._threads[0].lane.struct.plain
    spy = ffi.callback(
        ffi.typeof(calls[0]), lambda *_: seen.update(os.sched_getaffinity(0)) or SIZE
    )
    calls[0] = spy
    load.run()
    assert seen == {max(allowed)} and os.sched_getaffinity(0) == allowed
    with pytest.raises(SetupError, match="node 2 has no CPU"):
        through_library("plain", node=2)
