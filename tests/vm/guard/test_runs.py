"""Whole runs, started in the guest as a user starts them on a lab host."""

import json
import signal

import pytest

from tests import runs
from tutti_native.waiting import wait_until
from tutti_qual.host.drives import describe

from .rig import MARKS, binding_of, checksum, sh

pytestmark = [*MARKS, pytest.mark.usefixtures("restored"), pytest.mark.timeout(900)]

SAMPLE = """
    import pathlib, time, pytest

    pytestmark = pytest.mark.destructive

    def test_overwrites(drive):
        drive.bound()
        drive.disk.write_bytes(b"overwritten" * 1000)

    @pytest.mark.timeout(2, func_only=True)
    def test_times_out(bound):
        time.sleep(600)

    def test_logs_a_defect(bdf, bound):
        pathlib.Path("/dev/kmsg").write_text(f"<4>snvme {bdf}: timed out (seeded by a test)\\n")

    def test_is_terminated(drive):
        drive.bound(depth=64)
        with drive.filesystem():
            pathlib.Path(f"waiting {drive.bdf}").touch()
            time.sleep(600)
"""


def options(folder, targets):
    runs.write(folder, "test_sample.py", SAMPLE)
    listed = [{"bdf": str(bdf), "serial": serial, "scratch": True} for bdf, serial in targets]
    runs.write(
        folder, "lab.yaml", json.dumps({"version": 1, "hosts": {"localhost": {"targets": listed}}})
    )
    return ["test_sample.py", "--inventory=lab.yaml", "--no-html"]


def state(small):
    disks = [disk.path for target in small for disk in describe(target.bdf).namespaces]
    return [checksum(disk) for disk in disks], [binding_of(target.bdf) for target in small]


def assert_refused(run, *causes):
    assert run.status != 0 and run.verdict["verdict"] == "incomplete"
    assert all(cause in run.output for cause in causes) and "Traceback" not in run.output


def test_a_mounted_drive_and_a_wrong_serial_are_refused(tmp_path, small, disk):
    words = options(tmp_path, [(small[0].bdf, small[0].serial), (small[1].bdf, "OTHER")])
    sh(f"mkfs.ext4 -q -O ^has_journal {disk} 8M; mount -t ext4 -o ro {disk} /mnt")
    try:
        before = state(small)
        run = runs.qualify(tmp_path, *words, "-k", "overwrites", "--allow-destructive")
        assert state(small) == before
    finally:
        sh(f"umount /mnt; wipefs -aq {disk}")
    assert_refused(run, "is mounted at /mnt", "but the inventory says OTHER")


def test_a_run_without_the_flag_is_refused(tmp_path, small):
    words, before = options(tmp_path, [(small[0].bdf, small[0].serial)]), state(small)
    run = runs.qualify(tmp_path, *words, "-k", "overwrites")
    assert state(small) == before
    assert_refused(run, "--allow-destructive")


@pytest.mark.kernel_log("seeded by a test")
def test_parallel_workers_restore_the_host_after_a_timeout_a_failure_and_sigterm(tmp_path, small):
    def both_waiting():
        return len(list(tmp_path.glob("waiting *"))) == 2

    words = options(tmp_path, [(target.bdf, target.serial) for target in small])
    # Unless it is waived, a kernel defect stops the tests after it.
    runs.write(tmp_path, "waivers.yaml", "test_sample.py::test_logs_a_defect: seeded")
    child = runs.start(tmp_path, *words, "--waivers=waivers.yaml", "--allow-destructive", "-n", "2")
    try:
        wait_until(lambda: both_waiting() or child.poll() is not None, 600, "the last tests")
    finally:
        child.send_signal(signal.SIGTERM)
        run = runs.finish(child, tmp_path)
    assert both_waiting() and run.status != 0
    for target in small:
        outcomes = run.outcomes(target=str(target.bdf))
        assert outcomes.pop("iommu") == "failed"  # the doctor's result: this guest translates
        assert list(outcomes.values()) == ["passed", "failed", "waived", "not_run"]
    assert run.tests()["test_logs_a_defect"]["category"] == "kernel defect"
    assert "kernel log (teardown)" in run.allure_text()
