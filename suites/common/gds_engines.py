"""The contracts of locations, handles, planning and completion."""

import fcntl
import os

import pytest

from tutti_native.gds.engines import CopyEngine, FileRef, Item, Job, plan
from tutti_native.gds.reader import Route
from tutti_native.gds.results import Cause
from tutti_native.gds.verify import Landing

from .gds_rig import WithRig


def reference(engine, location):
    return engine.register_file(location.fd, location.offset, location.padded_size)


def finish(engine, *items):
    job = Job([engine])
    job.submit(items)
    return job.wait()


class EngineContracts(WithRig):
    def test_a_location_is_aligned_padded_and_holds_the_value(self, rig):
        rig.put("first", 1)
        found = rig.put("second", 5000)
        assert (found.offset, found.size, found.padded_size) == (4096, 5000, 8192)
        assert found.is_direct and fcntl.fcntl(found.fd, fcntl.F_GETFL) & os.O_DIRECT
        with open(f"/proc/self/fd/{found.fd}", "rb") as plain:
            assert os.pread(plain.fileno(), found.size, found.offset) == rig.values["second"]

    def test_a_read_counts_as_a_use_and_a_lookup_does_not(self, rig):
        for key in "abc":
            rig.put(key)
        rig.get(rig.reader(), "a")
        rig.store.locate("b")
        with rig.store.evicting() as oldest:
            assert oldest == "b"

    def test_unknown_keys_and_keys_being_evicted_have_no_location(self, rig):
        rig.put("a")
        assert rig.store.locate("b") is None
        with rig.store.evicting():
            assert rig.store.locate("a") is None
        assert rig.store.locate("a") is None

    def test_an_fd_has_one_handle_until_its_last_release(self, rig):
        engine, places = rig.engine(), [rig.put("a"), rig.put("b")]
        first, second = (reference(engine, place) for place in places)
        assert second == FileRef(places[1].fd, 8192, 8192, first.handle, engine)
        engine.release(first)
        assert rig.library.offered == rig.library.open == [first.fd]
        engine.release(second)
        assert rig.library.open == []

    def test_closing_the_engine_releases_its_handles(self, rig):
        engine = rig.engine()
        assert reference(engine, rig.put("a")).valid
        engine.close()
        assert rig.library.open == []

    def test_a_negative_fd_or_a_refusal_gives_an_invalid_reference(self, rig):
        engine, place = rig.engine(), rig.put("a")
        assert not engine.register_file(-1, 0, 4096).valid
        assert rig.library.offered == []
        rig.library.refuse = True
        assert not reference(engine, place).valid

    def test_releasing_memory_or_an_unknown_reference_does_nothing(self, rig):
        engine, place = rig.engine(), rig.put("a")
        reference(engine, place)
        for other in (rig.accel.malloc(16), FileRef(), FileRef(place.fd), FileRef(place.fd + 99)):
            engine.release(other)
        assert rig.library.open == [place.fd]

    def test_the_direct_engine_takes_only_file_to_device(self, rig):
        direct, copier = rig.engine(), CopyEngine(rig.accel)
        file = reference(direct, rig.put("a"))
        ends = {"file": file, "device": rig.accel.malloc(16), "host": rig.accel.pinned(16)}
        pairs = [(source, to) for source in ends for to in ends]
        assert [(a, b) for a, b in pairs if direct.takes(ends[a], ends[b])] == [("file", "device")]
        assert all(copier.takes(ends[a], ends[b]) == ("file" not in (a, b)) for a, b in pairs)
        assert not direct.takes(FileRef(), ends["device"])
        assert "no engine" in str(finish(direct, Item(file, ends["host"], 16))[0].error)

    def test_empty_items_are_dropped_and_neighbours_are_not_merged(self, rig):
        engine, landing = rig.engine(), Landing(rig.accel, 8192)
        file = reference(engine, rig.put("a", 8192))
        items = [Item(file, landing.buffer, size, at, at) for at in (0, 4096) for size in (0, 4096)]
        assert finish(engine, *items) == []
        assert rig.library.reads == [(0, 4096), (4096, 4096)]
        landing.check(rig.values["a"])

    @pytest.mark.parametrize(("size", "at"), [(4097, 0), (1, 4096), (2, 2**64 - 1), (16, -8)])
    def test_an_item_that_overruns_the_destination_does_no_io(self, rig, size, at):
        engine = rig.engine()
        item = Item(reference(engine, rig.put("a")), rig.accel.malloc(4096), size, 0, at)
        (failure,) = finish(engine, item)
        assert "do not fit" in str(failure.error)
        assert rig.library.reads == []

    def test_a_short_read_fails_its_item_alone_and_is_reported_once(self, rig):
        engine, landing = rig.engine(), Landing(rig.accel, 8192)
        file = reference(engine, rig.put("a", 8192))
        short = Item(file, rig.accel.malloc(8192), 8192, source_offset=4096)
        assert plan([short]) == ([short], [])
        job = Job([engine])
        job.submit([short, Item(file, landing.buffer, 8192)])
        landing.check(rig.values["a"], "before the wait, the read")
        ((item, error),) = job.wait()
        assert (item, error.cause, error.code) == (short, Cause.SHORT, 4096)
        assert job.wait() == []

    def test_a_released_reference_fails_even_if_its_fd_is_registered_again(self, rig):
        engine, place, landing = rig.engine(), rig.put("a"), Landing(rig.accel, 5000)
        old = reference(engine, place)
        engine.release(old)
        items = [Item(file, landing.buffer, 5000) for file in (old, reference(engine, place))]
        ((item, error),) = finish(engine, *items)
        assert item.source is old and "no handle" in str(error)
        landing.check(rig.values["a"])

    def test_an_error_of_the_library_is_not_called_a_short_read(self, rig):
        engine, path = rig.engine(), rig.scratch.file(bytes(8192))
        unreadable = engine.register_file(rig.scratch.open(path, os.O_WRONLY), 0, 8192)
        if unreadable.valid:
            ((_, error),) = finish(engine, Item(unreadable, rig.accel.malloc(8192), 8192))
        else:
            error = engine.last_refusal
        assert error.cause in (Cause.ERRNO, Cause.LIBRARY), error

    @pytest.mark.parametrize("direct", [True, False], ids=["direct", "staged"])
    def test_a_truncated_segment_fails_that_key_and_is_not_retried(self, rig, direct):
        rig.put("a")
        cut = rig.put("b", 16384)
        os.ftruncate(cut.fd, cut.offset + 4096)
        error, route = rig.get(rig.reader(direct), "b", "a")
        assert (error.cause, error.code) == (Cause.SHORT, 4096)
        assert (route, rig.arena.leased) == ((Route.FILE, 0) if direct else (Route.STAGED, 1))
