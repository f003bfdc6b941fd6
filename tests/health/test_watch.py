"""The logs before and after a drive's tests, its self-test, and its heat under load."""

import errno
import threading

import pytest

from tutti_native.errors import SetupError
from tutti_native.nvme.logs import Abilities, Smart
from tutti_qual.drive import asking, health_watch, heat, self_test
from tutti_qual.drive.health import MediaError
from tutti_qual.inventory.model import Limit
from tutti_qual.recorder import Recorder

from .model import BDF, C0, C3, IDENTITY, SELF_TESTS, SMART


@pytest.fixture
def record():
    return Recorder()


@pytest.fixture
def watch(model, record, monkeypatch):
    monkeypatch.setattr(health_watch, "snapshot_of", lambda _, absent: model.snapshot(absent))
    return health_watch.HealthWatch(BDF, record)


def vanish():
    raise OSError(errno.ENODEV, "No such device")


def slow_command(model, ms, static=False):
    model.put(C3, 0xFC if static else 0x2C, b"\x01")
    model.put(C3, 0x190 if static else 0xC0, ms.to_bytes(2, "little"))


@pytest.mark.parametrize(
    ("harm", "says"),
    [
        (lambda x: x.set(SMART, critical_warning=8), "now reports that the media is read-only"),
        (lambda x: x.set(SMART, available_spare=95), "available_spare fell from 97 to 95"),
        (lambda x: x.set(SMART, percentage_used=0), "percentage_used fell"),
        (lambda x: x.set(SMART, critical_minutes=1), "overheated"),
        (lambda x: x.put(IDENTITY, 64, b"FW2"), "firmware changed from FW1 to FW2"),
        (lambda x: x.log_error(0x006), "internal error"),
        (lambda x: x.log_self_test(5), "self-test failed"),
        (lambda x: x.set(C0, retired_user_blocks=16), "retired_user_blocks rose by 4"),
        (lambda x: x.set(C0, end_to_end_detected=3), "end_to_end_detected rose by 3"),
        (lambda x: x.set(C0, uncorrectable_reads=1), "uncorrectable_reads rose by 1"),
        (lambda x: x.set(C0, pcie_correctable_errors=51), "rose by 51"),
        (lambda x: x.set(C0, capacitor_health=0), "capacitor"),
        (lambda x: slow_command(x, 9000), "9000 ms"),
        (lambda x: slow_command(x, 9000, static=True), "9000 ms"),
        (lambda x: x.pages.pop(C0), "c0h-ocp-health can no longer be read"),
        (lambda x: x.pages.update({SMART: vanish}), "did not answer"),
    ],
)
def test_a_drive_that_got_worse_fails(model, watch, record, harm, says):
    watch.start()
    harm(model)
    watch.check()
    (result,) = record.results
    assert (result["outcome"], result["subject"]) == ("failed", "drive")
    assert says in result["reason"] and set(record.evidence[str(BDF)]) == {"before", "after"}


def next_worker(record):
    return health_watch.HealthWatch(BDF, record, record.evidence[str(BDF)])


def test_an_allowance_is_for_the_whole_run_whichever_workers_share_it(model, watch, record):
    watch.start()
    for spare in (96, 95):
        model.set(SMART, available_spare=spare)
        next_worker(record).check()
    assert [each["outcome"] for each in record.results] == ["passed", "failed"]


@pytest.mark.parametrize(("serial", "outcome"), [(b"", "failed"), (b"OTHER", "passed")])
def test_a_resumed_run_judges_what_the_same_drive_logged_meanwhile(
    model, watch, record, serial, outcome
):
    unjudged = {"resumed": watch.look().files()}
    model.set(C0, uncorrectable_reads=1)
    model.put(IDENTITY, 4, serial)
    resumed = health_watch.HealthWatch(BDF, record, unjudged)
    resumed.start()
    resumed.check()
    resumed.check()
    assert [each["outcome"] for each in record.results] == [outcome, "passed"]


def test_what_happens_between_two_workers_is_judged(model, watch, record):
    watch.start()
    watch.check()
    model.set(SMART, media_errors=1)
    later = next_worker(record)
    later.start()
    with pytest.raises(MediaError):
        later.check()


@pytest.mark.parametrize(
    "harm", [lambda x: x.set(SMART, media_errors=4), lambda x: x.log_error(0x4281)]
)
def test_lost_data_raises_once_whatever_the_tests_provoked(model, watch, harm):
    model.set(SMART, media_errors=3)
    model.log_error(0x280)
    watch.start()
    watch.check()
    watch.provoked = True
    harm(model)
    with pytest.raises(MediaError, match=r"from 3 to 4|unrecovered read error .* block 77"):
        watch.check()
    watch.check()


def test_our_own_bad_commands_and_ordinary_wear_do_not_count(model, watch, record):
    watch.start()
    watch.provoked = True
    for status in (0x001, 0x002, 0x004, 0x006, 0x013, 0x080, 0x101, 0x109, 0x282, 0x287):
        model.log_error(status)
    model.set(SMART, error_entries=910, percentage_used=36, available_spare=96)
    model.set(SMART, data_units_written=10**8)
    model.set(C0, retired_user_blocks=15, pcie_correctable_errors=200)
    slow_command(model, 40)
    watch.check()
    assert [each["outcome"] for each in record.results] == ["passed"]
    assert "percentage_used rose from 35 to 36" in record.notes[0]


def test_a_log_that_is_lacking_is_asked_for_once(model, watch):
    del model.pages[C0]
    watch.start()
    watch.check()
    assert model.sent.count((0x02, C0)) == 1


def test_a_drive_that_hangs_costs_one_deadline_and_keeps_what_it_gave(model, monkeypatch):
    asked, released = threading.Event(), threading.Event()
    model.pages[SMART] = lambda: (asked.set(), released.wait(600), vanish())
    join = threading.Thread.join
    monkeypatch.setattr(threading.Thread, "join", lambda x, _: (asked.wait(600), join(x, 0)))
    snapshot = asking.read_in_time(model)
    released.set()
    assert list(snapshot.pages) == [Abilities] and "within 30 s" in snapshot.unread[Smart]


def test_a_drive_whose_health_cannot_be_read_is_not_written_to(model, watch):
    model.pages[SMART] = 0x006
    with pytest.raises(SetupError, match="not written to"):
        watch.prepare_for_writes(model)


@pytest.fixture
def clock(monkeypatch):
    """Each sleep passes at once, and does the next thing in the list."""
    now, happenings = [0.0], []

    class Time:
        monotonic = staticmethod(lambda: now[0])

        @staticmethod
        def sleep(seconds):
            now[0] += seconds
            if happenings:
                happenings.pop(0)()

    monkeypatch.setattr(self_test, "time", Time)
    return happenings


def test_someones_short_self_test_is_waited_for_and_then_ours_runs(model, clock):
    model.put(SELF_TESTS, 0, b"\x01")
    model.self_test_ends = lambda: None
    clock += [lambda: model.log_self_test(7), lambda: None, lambda: model.log_self_test(0)]
    assert self_test.run_short(model, BDF).outcome == "passed" and not clock
    assert [each for each in model.sent if each[0] == 0x14] == [(0x14, 1)]


@pytest.mark.parametrize("code", [1, 2])
def test_someones_longer_self_test_keeps_every_write_off_the_drive(model, watch, clock, code):
    model.put(SELF_TESTS, 0, bytes([code, 40]))
    for attempt in (watch.prepare_for_writes, lambda x: self_test.run_short(x, BDF)):
        with pytest.raises(SetupError, match="40% done"):
            attempt(model)
    assert 0x14 not in dict(model.sent)


@pytest.mark.parametrize(
    ("end", "says"),
    [
        (lambda x: x.log_self_test(7), "failed in segment 3"),
        (lambda x: x.log_self_test(2), "aborted by a reset"),
        (lambda x: x.put(SELF_TESTS, 0, b"\0"), "logged no result"),
        (lambda x: None, "left running"),
    ],
)
def test_a_self_test_that_does_not_pass_fails_despite_an_older_pass(model, clock, end, says):
    model.log_self_test(0)
    model.self_test_ends = lambda: end(model)
    with pytest.raises(self_test.SelfTestError, match=says):
        self_test.run_short(model, BDF)


@pytest.fixture
def under_load(model, monkeypatch):
    """The trace of a load in the middle of which `harm` is done, and seen by a reading."""
    monkeypatch.setattr(heat, "INTERVAL_SECONDS", 0.001)
    monkeypatch.setattr(heat, "ANSWER_SECONDS", 600)
    monkeypatch.setattr(heat, "_reach", lambda *_: model)

    def load(harm):
        with heat.following(lambda: [BDF]) as traces:
            harm(model)
            wanted = len(traces[BDF].readings) + 2
            asking.wait_until(lambda: len(traces[BDF].readings) >= wanted, 600, "a reading")
            model.set(SMART, kelvin=313)
            model.set(C0, throttle_level=0)
        return traces[BDF]

    return load


@pytest.mark.parametrize(
    ("harm", "says", "accepted"),
    [
        (lambda x: x.set(SMART, kelvin=348), "heat.peak is 75 °C", "heat.peak"),
        (lambda x: x.set(SMART, heavy_throttles=2), "throttles is 2", "heat.throttles"),
        (lambda x: x.set(SMART, light_throttle_seconds=9), "throttles", "heat.throttled_seconds"),
        (lambda x: x.set(C0, throttles=3), "throttles is 3", "heat.throttles"),
        (lambda x: x.set(C0, throttle_level=1), "throttles is 1", "heat.throttles"),
    ],
)
def test_heat_or_throttling_under_load_fails_unless_accepted(under_load, harm, says, accepted):
    trace = under_load(harm)
    (problem,) = trace.problems({})
    assert says in problem and not trace.problems({accepted: Limit(max=80)})


def test_throttling_before_the_load_does_not_count(model, under_load):
    model.set(SMART, light_throttles=7, light_throttle_seconds=90)
    trace = under_load(lambda x: x.set(SMART, kelvin=330))
    assert [each.value for each in trace.figures()] == [57, 0, 0] and not trace.problems({})
