"""The contracts of the switch, of resolving a key, and of the staging arena."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tutti_native.errors import DeadlineError
from tutti_native.gds.arena import READ_AHEAD_BYTES, BusyError
from tutti_native.gds.reader import SWITCH, MissError, Range, Request, Route
from tutti_native.gds.store import Store
from tutti_native.gds.verify import Landing, WrongDataError

from .gds_rig import LEASE, SLOT, SLOTS, Watched, WithRig

either_path = pytest.mark.parametrize("direct", [True, False], ids=["direct", "staged"])


def fill_arena(rig, reader):
    keys = [f"filler {index}" for index in range(SLOTS)]
    for key in keys:
        rig.put(key)
    assert rig.get(reader, *keys) == [Route.STAGED] * SLOTS


class ReaderContracts(WithRig):
    def test_only_five_spellings_switch_the_direct_path_on(self, rig, monkeypatch):
        monkeypatch.delenv(SWITCH, raising=False)
        readers = {None: rig.reader(direct=None)}
        for value in ("1", "true", "TRUE", "on", "ON", "", "0", "True", "On", "yes", "1 "):
            monkeypatch.setenv(SWITCH, value)
            readers[value] = rig.reader(direct=None)
        rig.put("a")
        for value, reader in readers.items():
            rig.now += LEASE
            is_on = value in ("1", "true", "TRUE", "on", "ON")
            assert rig.get(reader, "a") == [Route.FILE if is_on else Route.STAGED], value
            reader.close()

    @either_path
    def test_both_settings_return_the_same_bytes(self, rig, direct):
        sizes = [1, 4095, 4096, 4097, SLOT - 1, SLOT, SLOT, SLOT]
        segments = {rig.put(str(at), size).fd for at, size in enumerate(sizes)}
        assert len(segments) > 1
        routes = rig.get(rig.reader(direct), *rig.values)
        assert routes == [Route.FILE if direct else Route.STAGED] * len(sizes)
        assert sorted(rig.library.offered) == sorted(segments) * direct

    @either_path
    def test_a_corrupted_byte_is_noticed(self, rig, direct):
        place = rig.put("a")
        with open(f"/proc/self/fd/{place.fd}", "r+b") as file:
            os.pwrite(file.fileno(), bytes([rig.values["a"][4999] ^ 1]), place.offset + 4999)
            os.fsync(file.fileno())
        with pytest.raises(WrongDataError, match="byte 4999 is"):
            rig.get(rig.reader(direct), "a")

    def test_a_live_lease_wins_and_a_file_reference_takes_no_slot(self, rig):
        rig.put("a")
        reader = rig.reader()
        assert (rig.get(reader, "a"), rig.arena.leased) == ([Route.FILE], 0)
        reader.fetch("a")
        assert rig.get(reader, "a") == [Route.LEASE]
        rig.now += LEASE
        assert rig.get(reader, "a") == [Route.FILE]

    def test_a_file_without_o_direct_is_staged(self, rig):
        rig.store = rig.keep(Store(rig.scratch.path, direct=False))
        assert not rig.put("a").is_direct
        assert rig.get(rig.reader(), "a") == [Route.STAGED]
        assert rig.library.offered == []

    def test_a_file_goes_to_the_first_engine_that_accepts_it(self, rig):
        fd = rig.put("a").fd
        libraries = [Watched(rig.library.files, refuse) for refuse in (True, False, False)]
        assert rig.get(rig.reader(libraries=libraries), "a") == [Route.FILE]
        assert [library.offered for library in libraries] == [[fd], [fd], []]

    def test_a_refused_file_is_staged_and_not_offered_again(self, rig):
        fd, _ = rig.put("a").fd, rig.put("b")
        rig.library.refuse = True
        assert rig.get(rig.reader(), "a", "b") == [Route.STAGED] * 2
        assert rig.library.offered == [fd]

    @either_path
    def test_a_reused_fd_number_gives_the_new_bytes(self, rig, direct):
        reader, old = rig.reader(direct), rig.put("a")
        first = rig.get(reader, "a")
        rig.store.clear()
        assert rig.library.open == []
        # The kernel gives out the lowest free number, so take up those below the old one.
        while (spare := os.open(os.devnull, os.O_RDONLY)) < old.fd:
            rig.keep(os.fdopen(spare))
        os.close(spare)
        assert rig.put("a").fd == old.fd
        assert rig.get(reader, "a") == first

    def test_closing_the_reader_drops_its_handles(self, rig):
        fd, reader = rig.put("a").fd, rig.reader()
        rig.get(reader, "a")
        assert rig.library.open == [fd]
        reader.close()
        assert rig.library.open == []

    def test_remote_readers_and_existence_checks_register_nothing(self, rig):
        rig.put("a")
        reader = rig.reader()
        assert (reader.exists("a"), reader.exists("b"), rig.arena.leased) == (True, False, 0)
        assert reader.fetch("a") == rig.values["a"]
        assert rig.library.offered == []

    def test_a_mixed_batch_serves_host_and_device_and_reports_a_miss(self, rig):
        rig.put("a"), rig.put("b")
        host, device = rig.accel.pinned(5000), Landing(rig.accel, 5000)
        requests = [Request("a", host), Request("absent", host), Request("b", device.buffer)]
        outcomes = rig.reader().read(requests)
        assert [each.route for each in outcomes] == [Route.STAGED, None, Route.FILE]
        assert [type(each.error) for each in outcomes] == [type(None), MissError, type(None)]
        assert host.read() == rig.values["a"]
        device.check(rig.values["b"])

    def test_with_the_switch_off_a_host_read_makes_no_gpu_call(self, rig, monkeypatch):
        rig.put("a")
        host, reader, calls = rig.accel.pinned(5000), rig.reader(direct=False), []
        with monkeypatch.context() as patch:
            patch.setattr(rig.accel.runtime, "status", lambda *call: calls.append(call))
            reader.read_all([Request("a", host)])
        assert (calls, host.read()) == ([], rig.values["a"])

    @either_path
    def test_ranges_are_read_one_by_one_from_the_records_offset(self, rig, direct):
        rig.put("first")
        start, value = rig.put("a", 20000).offset, rig.values["a"]
        ranges = [Range(8192, 4096, 0), Range(3, 700, 5000), Range(19999, 1, 8191)]
        to = Landing(rig.accel, 8192)
        rig.reader(direct).read_all([Request("a", to.buffer, ranges)])
        to.check_parts((to.buffer.part(at, n), value[skip : skip + n]) for skip, n, at in ranges)
        assert rig.library.reads == [(start + skip, n) for skip, n, _ in ranges if direct]

    @either_path
    def test_neither_a_range_nor_a_value_may_overrun(self, rig, direct):
        rig.put("a"), rig.put("neighbour")
        to = Landing(rig.accel, 4999)
        requests = [Request("a", to.buffer, [Range(4096, 905)]), Request("a", to.buffer)]
        past_value, past_buffer = (str(each.error) for each in rig.reader(direct).read(requests))
        assert "has 5000 bytes" in past_value and "do not fit" in past_buffer
        to.check_parts([])

    def test_a_value_larger_than_a_slot_can_only_be_read_directly(self, rig):
        rig.put("a", SLOT + 1)
        assert "does not fit a slot" in str(rig.get(rig.reader(direct=False), "a")[0])
        assert rig.get(rig.reader(), "a") == [Route.FILE]

    def test_a_full_arena_is_busy_until_a_lease_ends(self, rig):
        reader = rig.reader(direct=False)
        fill_arena(rig, reader)
        rig.put("late")
        rig.now += 0.9 * LEASE
        assert isinstance(rig.get(reader, "late")[0], BusyError)
        with pytest.raises(DeadlineError, match="staging slot"):
            reader.read_all([Request("late", rig.accel.malloc(5000))], timeout=0.01)
        rig.now += 0.2 * LEASE
        assert rig.get(reader, "late") == [Route.STAGED]

    def test_readers_share_a_slot_and_each_hit_renews_its_lease(self, rig):
        rig.put("a")
        reader = rig.reader(direct=False)
        assert rig.get(reader, "a", "a") == [Route.STAGED, Route.LEASE]
        for _ in range(3):
            rig.now += 0.9 * LEASE
            assert (rig.get(reader, "a"), rig.arena.leased) == ([Route.LEASE], 1)
        rig.now += 1.1 * LEASE
        assert rig.arena.leased == 0

    def test_a_slot_that_is_being_copied_outlives_its_lease(self, rig):
        lease = rig.arena.stage(rig.put("a"))
        rig.now += 2 * LEASE
        assert rig.arena.leased == 1
        rig.arena.release(lease)
        assert rig.arena.leased == 0

    def test_a_lease_does_not_serve_an_overwritten_value(self, rig):
        reader = rig.reader(direct=False)
        for _ in range(2):
            rig.put("a")
            assert rig.get(reader, "a") == [Route.STAGED]

    def test_a_lease_does_not_serve_another_stores_record(self, rig):
        for _ in range(2):
            rig.store = rig.keep(Store(rig.scratch.path))
            rig.put("a")
            assert rig.get(rig.reader(direct=False), "a") == [Route.STAGED]

    def test_the_store_is_not_cleared_under_a_read(self, rig):
        rig.put("a")
        with rig.store.reading(), pytest.raises(DeadlineError, match="reads of the store"):
            rig.store.clear(timeout=0.01)
        assert rig.get(rig.reader(), "a") == [Route.FILE]

    @either_path
    def test_threads_read_more_keys_than_there_are_slots(self, rig, direct):
        places, total = {}, 0
        for index in range(3 * SLOTS):
            size = rig.put(str(index), READ_AHEAD_BYTES if index % 2 else 8192).size
            places[str(index)], total = (total, size), total + size
        rig.arena.lease_seconds = 0
        reader, landings = rig.reader(direct), [Landing(rig.accel, total) for _ in "1234"]
        batches = [
            [Request(key, to.buffer.part(*place)) for key, place in places.items()]
            for to in landings
        ]
        with ThreadPoolExecutor(len(batches)) as pool:
            list(pool.map(reader.read_all, batches))
        for landing in landings:
            landing.check(b"".join(rig.values.values()))
        assert len(set(rig.library.offered)) == len(rig.library.offered)
