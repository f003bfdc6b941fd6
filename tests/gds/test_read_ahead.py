"""A batch's staged reads run together, and none outlives its slot or its file."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from suites.common.gds_rig import LEASE, Rig
from tutti_native.accel import Accelerator
from tutti_native.errors import DeadlineError
from tutti_native.gds import arena
from tutti_native.gds.arena import READ_AHEAD_BYTES as LARGE
from tutti_native.gds.hostfiles import HostFiles
from tutti_native.gds.reader import Route
from tutti_native.gds.results import Cause
from tutti_qual.fixtures.gds import temporary_scratch

PATIENCE = 30


@pytest.fixture
def rig(tmp_path):
    with ExitStack() as closing:
        accel = closing.enter_context(Accelerator("host"))
        scratch = closing.enter_context(temporary_scratch([tmp_path, Path("/var/tmp")]))
        yield Rig(accel, HostFiles(), scratch, closing)


@pytest.fixture
def before_reads(monkeypatch):
    def install(action):
        real = os.preadv
        monkeypatch.setattr(os, "preadv", lambda *words: (action(), real(*words))[1])

    return install


@pytest.fixture
def stuck(rig, before_reads, monkeypatch):
    """A read that its caller has given up on. Setting the event lets it end."""
    began, go_on = threading.Event(), threading.Event()
    before_reads(lambda: (began.set(), go_on.wait(PATIENCE)))
    lease = rig.arena.stage(rig.put("a", LARGE), wait=False)
    rig.arena.read_ahead([lease])
    assert began.wait(PATIENCE)
    with monkeypatch.context() as patch:
        patch.setattr(arena, "WAIT_SECONDS", 0.01)
        with pytest.raises(DeadlineError, match="a staged read"):
            rig.arena.fill(lease)
        rig.arena.release(lease)
        yield lease, go_on
    go_on.set()


def test_large_reads_of_a_batch_are_under_way_together(rig, before_reads):
    for key in "abc":
        rig.put(key, LARGE)
    before_reads(threading.Barrier(3, timeout=PATIENCE).wait)
    assert rig.get(rig.reader(direct=False), *"abc") == [Route.STAGED] * 3


def test_a_record_named_twice_is_read_once(rig, before_reads):
    rig.put("a", LARGE)
    reads = []
    before_reads(lambda: reads.append(1))
    assert rig.get(rig.reader(direct=False), "a", "a") == [Route.STAGED, Route.LEASE]
    assert len(reads) == 1


def test_a_short_read_fails_its_request_alone_and_frees_its_slot(rig):
    *_, last = (rig.put(key, LARGE) for key in "abc")
    os.ftruncate(last.fd, last.offset + 4096)
    first, cut, second = rig.get(rig.reader(direct=False), *"acb")
    assert (first, cut.cause, second) == (Route.STAGED, Cause.SHORT, Route.STAGED)
    assert rig.arena.leased == 2


def test_a_batch_is_read_even_if_no_thread_can_start(rig, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    rig.put("a", LARGE), rig.put("b", LARGE)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert rig.get(rig.reader(direct=False), "a", "b") == [Route.STAGED] * 2


def test_a_read_that_no_one_wants_any_more_never_begins(rig, monkeypatch):
    queued = []
    monkeypatch.setattr(ThreadPoolExecutor, "submit", lambda _, *call: queued.append(call))
    lease = rig.arena.stage(rig.put("a", LARGE), wait=False)
    rig.arena.read_ahead([lease])
    rig.arena.release(lease)
    ((read, argument),) = queued
    read(argument)
    assert (lease.pages.read(), rig.arena.leased) == (bytes(LARGE), 0)


def test_a_read_does_not_begin_in_a_closed_arena(rig):
    lease = rig.arena.stage(rig.put("a", LARGE), wait=False)
    rig.arena.close()
    with pytest.raises(ValueError, match="the arena is closed"):
        rig.arena.fill(lease)


def test_a_stuck_read_keeps_its_slot(rig, stuck):
    rig.now += 2 * LEASE
    assert rig.arena.leased == 1


def test_a_stuck_read_keeps_its_file_and_the_arenas_memory(rig, stuck):
    lease, go_on = stuck
    rig.reader(direct=False)
    for end in (rig.store.clear, rig.arena.close):
        with pytest.raises(DeadlineError, match="a staged read"):
            end()
    go_on.set()
    assert lease.filling.acquire(timeout=PATIENCE)
    lease.filling.release()
    assert lease.pages.read() == rig.values["a"]
