"""The purge, the write cache and the data checks of steady state, through snvme."""

import os

import pytest

from tutti_native.direct import DirectFile
from tutti_native.nvme import CorruptionError, Damage
from tutti_native.nvme.streams import Stream
from tutti_native.process import run
from tutti_qual.access import steady
from tutti_qual.access.progress import Progress
from tutti_qual.access.steady import SteadyRun
from tutti_qual.drive import purge, restore, write_cache
from tutti_qual.drive.write_cache import WriteCache
from tutti_qual.host.drives import describe

from ..native.damage import after, flip_byte

pytestmark = [pytest.mark.destructive, pytest.mark.once, pytest.mark.vm_only]

MIDDLE = 65536


def cache_is_on(bdf):
    return WriteCache(describe(bdf).controller_node).is_on()


@pytest.fixture
def kv_run(access, monkeypatch):
    monkeypatch.setattr(steady, "EMULATED_RANGE", 4 << 20)
    monkeypatch.setattr(steady, "MOST_ROUNDS", 2)
    with Progress(print) as progress:
        yield SteadyRun(access, "kv_cache", 0.1, 0, progress)


def test_a_byte_that_goes_bad_in_the_rounds_is_found_and_the_cache_comes_back(kv_run, bdf):
    def damage(io):
        assert not cache_is_on(bdf)
        flip_byte(io.info, io.span[-1], 77)

    after(kv_run, "_rounds", damage)
    with pytest.raises(CorruptionError, match="byte 77 "):
        kv_run.run(sorted(os.sched_getaffinity(0)))
    assert len(kv_run.course.rounds) == 2 and not kv_run.course.verified
    assert cache_is_on(bdf)


def test_a_full_drive_that_drops_new_writes_is_found(kv_run, access, monkeypatch):
    audit = Stream.audit
    with access.timed(sorted(os.sched_getaffinity(0)), 4) as io:
        kv_run._choose_shapes(io)
        kv_run._fill(io)
        old = io.write
        refill = io.workload(io.bulk("seqwrite"), write=old)

        def forget_and_audit(stream):
            io.run([refill], nap=io.nap)
            audit(stream)

        monkeypatch.setattr(Stream, "audit", forget_and_audit)
        with pytest.raises(CorruptionError) as caught:
            kv_run._verify(io)
    assert (caught.value.mismatch.damage, caught.value.mismatch.found_write) == (Damage.STALE, old)


def test_a_purge_erases_one_namespace_and_leaves_the_other(drives, monkeypatch):
    drive = drives(3)[2]
    drive.hold()
    for obstacle in ("", "it must not"):
        monkeypatch.setattr(purge.Formatter, "obstacle", lambda *_, text=obstacle: text)
        with (
            DirectFile(drive.disks[0], 512, os.O_RDWR) as first,
            DirectFile(drive.disks[1], 512, os.O_RDWR) as second,
        ):
            first.write_pattern(MIDDLE, 8)
            kept = second.write_pattern(MIDDLE, 8)
            deviations = " ".join(purge.purge(drive, 1 << 20))
            assert first.read(MIDDLE, 8) == bytes(4096)
            second.check_pattern(kept, MIDDLE, 8)
        assert ("deallocated instead, because it must not" in deviations) == bool(obstacle)
        assert "not the whole drive" in deviations


def test_recovery_turns_on_a_cache_that_a_killed_run_left_off(drive, drive_session, monkeypatch):
    drive.hold()
    with monkeypatch.context() as killed:
        killed.setattr(write_cache, "put_back", lambda *_: [])
        with drive.write_cache_off():
            pass
    asked = ["nvme", "get-feature", drive.controller_node, "--feature-id=6", "--human-readable"]
    assert "Disabled" in run(asked, timeout=60).stdout
    assert restore.is_stale(drive_session.claim.journal)
    restore.restore(drive_session.claim, drive_session.host)
    assert cache_is_on(drive.bdf) and write_cache.KEY not in drive_session.claim.journal
