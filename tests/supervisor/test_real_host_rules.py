"""Rules that hold only outside a VM, with a mock in the drive's place."""

import pytest

from tests.runs import qualify, write

pytestmark = pytest.mark.slow

ABSENT, SECOND = "ffff:ff:00.0", "ffff:ff:01.0"
SAMPLE = """
    from unittest.mock import MagicMock
    import pytest
    from tutti_qual.drive import session
    from tutti_qual.errors import RestoreError
    from tutti_qual.drive.guard import RefusalError

    mock = MagicMock(finished=False, **{"log.text.return_value": ""})
    real, session.DriveSession = session.DriveSession, lambda *_: mock

    def logs(site, line):
        def judge(*_, **__):
            mock.log.judge.side_effect = None
            raise session.KernelLogError([line])
        mock.site, mock.log.judge.side_effect = site, judge
        mock.judge_log = lambda: real.judge_log(mock)
"""


def failing(folder, tests, *words):
    write(folder, "test_sample.py", SAMPLE + tests)
    run = qualify(folder, "test_sample.py", f"--tgt={ABSENT}", *words)
    assert run.status == 1
    return run


def outcomes(folder, tests, *words):
    return list(failing(folder, tests, *words).outcomes().values())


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


def test_a_modules_defects_stop_nothing_and_every_drive_is_measured_first(tmp_path):
    tests = """
    from tutti_qual.drive.leaks import LeakError
    pytestmark = pytest.mark.destructive
    @pytest.fixture(autouse=True)
    def in_order(request):
        with open("order", "a") as file: print(request.node.name, file=file)
    @pytest.fixture
    def leaky():
        yield
        raise LeakError("a page stays pinned")
    @pytest.mark.subject("module")
    @pytest.mark.category("kernel defect")
    def test_shutdown(): assert False
    @pytest.mark.subject("module")
    def test_warns(site): logs(site, "WARNING: CPU: 0")
    @pytest.mark.subject("module")
    def test_after(): pass
    @pytest.mark.subject("module")
    @pytest.mark.ladder
    def test_bind(leaky): pass
    def test_perf(): pass
    """
    run = failing(tmp_path, tests, f"--tgt={SECOND}")
    assert run.host()["subjects"] == {"drive": "pass", "module": "fail"}
    assert (run.host()["counts"]["not_run"], run.host()["counts"]["failed"]) == (0, 6)
    first = (tmp_path / "order").read_text().split()[:4]
    assert sorted(first) == ["test_bind"] * 2 + ["test_perf"] * 2


def test_corruption_stops_writes_to_its_drive_and_a_crash_to_every_drive(tmp_path):
    tests = f"""
    from tutti_qual.drive.health import MediaError
    pytestmark = pytest.mark.destructive
    @pytest.fixture
    def worn(site):
        yield
        if str(site.target.bdf) == "{ABSENT}": raise MediaError("a block is unreadable")
    @pytest.mark.category("ABI mismatch")
    def test_corrupts(worn): assert False
    def test_crashes(site): logs(site, "BUG: kernel NULL pointer dereference")
    def test_writes(): pass
    """
    run = failing(tmp_path, tests, f"--tgt={SECOND}", "--tgt=ffff:ff:02.0", "-n1")
    assert list(run.outcomes(target=ABSENT).values()) == ["failed", "not_run", "not_run"]
    assert list(run.outcomes(target=SECOND).values()) == ["failed", "failed", "not_run"]
    assert set(run.outcomes(target="ffff:ff:02.0").values()) == {"not_run"}


def test_a_gpus_ladder_stops_only_gpu_tests(tmp_path):
    tests = """
    pytestmark = pytest.mark.destructive
    @pytest.mark.subject("gpu")
    @pytest.mark.ladder
    def test_gpu_ladder(): assert False
    @pytest.mark.subject("gpu")
    def test_gpu_rates(): pass
    @pytest.mark.subject("module")
    def test_conforms(): pass
    """
    assert outcomes(tmp_path, tests) == ["failed", "not_run", "passed"]


BOTH = "--via=stock", "--via=snvme"
THROUGH_EACH = """
    pytestmark = pytest.mark.destructive
    @pytest.fixture
    def access(access_name): return access_name
"""


def test_after_corrupt_data_only_the_tests_that_place_the_blame_run(tmp_path):
    tests = """
    @pytest.mark.category("data corruption")
    def test_io(access): assert access == "snvme"
    def test_more(access): pass
    @pytest.mark.stock
    @pytest.mark.recheck
    def test_again(): pass
    """
    assert failing(tmp_path, THROUGH_EACH + tests, *BOTH).outcomes() == {
        "test_io[stock]": "failed",
        "test_more[stock]": "not_run",
        "test_io": "passed",
        "test_more": "not_run",
        "test_again": "passed",
    }


def test_a_failed_rung_of_snvme_does_not_stop_the_stock_driver(tmp_path):
    tests = """
    @pytest.fixture
    def access(access_name): return access_name
    @pytest.mark.safe
    @pytest.mark.ladder
    def test_loads(): assert False
    @pytest.mark.destructive
    def test_io(access): pass
    """
    found = failing(tmp_path, tests, *BOTH).outcomes()
    assert (found["test_io[stock]"], found["test_io"]) == ("passed", "not_run")


def test_a_module_that_is_slower_than_the_stock_driver_fails_the_run(tmp_path):
    tests = """
    def test_sweep(access, record):
        source, rate = ("stock", 6000) if access == "stock" else ("cpu", 3000)
        record.measure(f"{source}.read.peak_bandwidth", rate, "MiB/s")
    """
    run = failing(tmp_path, THROUGH_EACH + tests, *BOTH)
    assert run.outcomes()["snvme_keeps_up_with_the_stock_driver"] == "failed"
    assert (run.host()["accesses"][0]["slow"], run.host()["subjects"]["module"]) == (
        "module",
        "fail",
    )
