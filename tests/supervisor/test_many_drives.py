"""Many workers on one host. The locks and the taking of turns are real, and the drives are not."""

import pytest

from tests.runs import qualify, write

pytestmark = pytest.mark.slow

SAMPLE = """
    import os, pathlib, subprocess, time
    from unittest.mock import MagicMock
    import pytest
    from tutti_native.errors import StuckError
    from tutti_native.waiting import wait_until
    from tutti_qual.drive import locks, session
    from tutti_qual.runner import stops

    pytestmark = pytest.mark.destructive
    locks.RUN_DIR = pathlib.Path("locks").absolute()
    Real = session.DriveSession

    def simulated(site, record):
        mock = MagicMock(finished=False, site=site, **{"log.text.return_value": ""})
        lock = mock.host.lock = locks.HostLock()

        def await_turn(alone):
            # Any test that is in the way stands for one that outlasts the deadline.
            mock._patience = 0 if alone else 120
            Real.await_turn(mock, alone=alone)

        mock.await_turn, mock.next_test, mock.finish = await_turn, lock.share_again, lock.release
        return mock

    session.DriveSession = simulated

    def meet(site, name):
        pathlib.Path(f"{name} {site.target.bdf}").touch()
        everyone = len(site.host.targets)
        wait_until(lambda: len([*pathlib.Path().glob(f"{name} *")]) == everyone, 240, "the others")

    def is_drive(site, index):
        return site.target == site.host.targets[index]
"""


def simulate(folder, drives, tests, *words):
    write(folder, "test_sample.py", SAMPLE + tests)
    targets = [f"--tgt=ffff:{bus:02x}:00.0" for bus in range(drives)]
    run = qualify(folder, "test_sample.py", *targets, *words)
    each = [run.outcomes(target=target.partition("=")[2]) for target in targets]
    return run, [list(outcomes.values()) for outcomes in each]


def test_all_drives_soak_at_once_and_none_starves_of_the_host(tmp_path):
    tests = """
    def test_sweep(drives): time.sleep(0.1)
    @pytest.mark.soak
    def test_soak(site): meet(site, "soaking")
    @pytest.mark.steady
    def test_steady(site): meet(site, "settling")
    """
    run, outcomes = simulate(tmp_path, 9, tests, "--steady=1")
    assert outcomes == [["passed"] * 3] * 9
    assert run.status == 0


def test_a_later_worker_is_given_the_first_and_the_latest_logs_of_its_drive(tmp_path):
    tests = """
    def keep(site, record, data):
        for stage in ("before", "after"):
            record.keep(site.target.bdf, stage, {"log-02h": data, "kernel.log": b""})
    def test_first(site, record): keep(site, record, b"1")
    def test_alone(drives, site, record): keep(site, record, b"2")
    def test_last(site):
        logs = site.earlier_logs[str(site.target.bdf)]
        assert logs == {"before": {"log-02h": b"1"}, "after": {"log-02h": b"2"}}
    """
    assert simulate(tmp_path, 2, tests)[1] == [["passed"] * 3] * 2


def test_a_dead_or_stuck_worker_costs_only_its_own_tests(tmp_path):
    tests = """
    def test_alone(drives, site, drive_session):
        if is_drive(site, 0):
            os.abort()
        if is_drive(site, 1):
            # As with a call that never leaves the kernel, the lock outlives the worker's killing.
            held = drive_session.host.lock._lock._fd, drive_session.host.lock._turnstile._fd
            waits = "for i in $(seq 3000); do [ -e over ] && exit; sleep 0.1; done"
            subprocess.Popen(["sh", "-c", waits], pass_fds=held, start_new_session=True)
            raise StuckError("it is stuck")
        assert site.unfit == tuple(each.bdf for each in site.host.targets[:2])
    def test_later(): pass
    """
    try:
        _, outcomes = simulate(tmp_path, 3, tests)
    finally:
        (tmp_path / "over").touch()
    assert outcomes == [["failed", "not_run"]] * 2 + [["passed", "passed"]]


def test_a_crash_stops_the_writes_of_workers_that_are_under_way(tmp_path):
    tests = """
    def test_first(site):
        meet(site, "begun")
        if is_drive(site, 0):
            raise session.KernelLogError(["BUG: kernel NULL pointer dereference"])
        wait_until(lambda: stops.RELAYED, 240, "the news")
    def test_writes(): pass
    """
    _, outcomes = simulate(tmp_path, 2, tests)
    assert outcomes == [["failed", "not_run"], ["passed", "not_run"]]


def test_a_refused_or_corrupt_drive_is_neither_resumed_nor_borrowed(tmp_path):
    tests = """
    @pytest.fixture
    def guarded(site):
        if is_drive(site, 1):
            raise session.guard.RefusalError(site.target.bdf, "it is mounted")
    @pytest.mark.ladder
    @pytest.mark.category("data corruption")
    def test_rung(guarded, site): assert not is_drive(site, 2)
    def test_sweep(drives, site): assert site.unfit == tuple(x.bdf for x in site.host.targets[1:])
    """
    run, outcomes = simulate(tmp_path, 3, tests)
    assert outcomes == [["passed", "passed"], ["not_run", "not_run"], ["failed", "not_run"]]
    assert "it is mounted" in run.tests(target="ffff:01:00.0")["test_sweep"]["reason"]
