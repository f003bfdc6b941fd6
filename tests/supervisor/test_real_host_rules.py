"""Rules that hold only outside a VM, with a mock in the drive's place."""

from tests.runs import qualify, write

ABSENT = "ffff:ff:00.0"
SAMPLE = """
    from unittest.mock import MagicMock
    import pytest
    from tutti_qual.fixtures.drive import station
    from tutti_qual.fixtures.drive.errors import RestoreError
    from tutti_qual.fixtures.drive.guard import RefusalError

    mock = MagicMock(finished=False, **{"log.text.return_value": ""})
    real, station.Station = station.Station, lambda *_: mock

    def logs(site, line):
        def judge(*_, **__):
            mock.log.judge.side_effect = None
            raise station.KernelLogError([line])
        mock.site, mock.log.judge.side_effect = site, judge
        mock.judge_log = lambda: real.judge_log(mock)
"""


def outcomes(folder, tests, *words):
    write(folder, "test_sample.py", SAMPLE + tests)
    run = qualify(folder, "test_sample.py", f"--tgt={ABSENT}", *words)
    assert run.status == 1
    return list(run.outcomes().values())


def test_a_failed_destructive_rung_stops_every_further_write(tmp_path):
    tests = """
    pytestmark = pytest.mark.destructive
    @pytest.mark.ladder
    def test_bind(): assert False
    @pytest.mark.ladder
    def test_io(): pass
    def test_perf(): pass
    """
    assert outcomes(tmp_path, tests) == ["failed", "not_run", "not_run"]


def test_xfail_covers_no_refusal_and_no_dirty_host(tmp_path):
    tests = """
    pytestmark = [pytest.mark.destructive, pytest.mark.xfail]
    @pytest.fixture
    def refused(): raise RefusalError("drive", "it is mounted")
    def test_known(): assert False
    def test_refused_before(refused): pass
    def test_refused_within(): raise RefusalError("drive", "it is mounted")
    def test_dirty(): raise RestoreError("the drive was not put back")
    """
    assert outcomes(tmp_path, tests) == ["waived", "not_run", "failed", "failed"]


def test_a_waiver_covers_a_warning_and_no_oops(tmp_path):
    tests = """
    @pytest.mark.safe
    @pytest.mark.parametrize("line", ["WARNING: CPU: 0", "BUG: kernel NULL pointer dereference"])
    def test_logs(site, line): logs(site, line)
    @pytest.mark.destructive
    def test_writes(): pass
    """
    write(tmp_path, "waivers.yaml", "test_sample.py::test_logs: a wrong errno")
    assert outcomes(tmp_path, tests, "--waivers=waivers.yaml") == ["waived", "failed", "not_run"]


def test_a_skip_does_not_hide_an_error_between_tests(tmp_path):
    tests = """
    pytestmark = pytest.mark.destructive
    mock.await_turn.side_effect = [None, RestoreError("the drive was not put back")]
    def test_before(): pass
    @pytest.mark.skipif(True, reason="does not apply")
    def test_skipped(): pass
    """
    assert outcomes(tmp_path, tests) == ["passed", "failed"]
