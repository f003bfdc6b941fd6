"""The checks around each test can fail, and what a test changes does not reach the next."""

from dataclasses import replace
from pathlib import Path

import pytest

from tutti_native.errors import SetupError
from tutti_native.snvme import HUGE_PAGE, Control, Device, HostBuffer, UserQueues
from tutti_qual.cli import main
from tutti_qual.drive import health, module
from tutti_qual.drive.leaks import LeakError
from tutti_qual.errors import RestoreError
from tutti_qual.host.kernel_log import KernelLogError
from tutti_qual.inventory.model import Module
from tutti_qual.recorder import Recorder

from .rig import MARKS, Child, binding_of, one_test, round_trip, worker

pytestmark = [*MARKS, pytest.mark.usefixtures("restored")]


def test_a_bind_is_kept_until_a_test_needs_another(lab):
    bdf, record = lab.target.bdf, Recorder()
    with worker(replace(lab, kernel_ioq_cap=None), record) as drive_session:
        seen = []
        for wish in ({}, {"depth": 1024}, {"depth": 64}, {"depth": 64, "cap": 1}):
            with one_test(drive_session):
                info = drive_session.drive.bound(**wish).info()
                seen.append((binding_of(bdf), info.q_depth, info.start_cq_idx - 1))
                assert info.max_user_qid == drive_session.drive.grant
                assert module.parameter("io_queue_depth") == "1024"
    assert seen[0] == seen[1] and len(set(seen)) == 3
    assert [each[1:] for each in seen[1:]] == [(1024, 2), (64, 2), (64, 1)]
    assert record.environment[f"{bdf} serial"] == lab.target.serial


def test_the_environment_overrides_the_derived_cap(lab):
    with worker(replace(lab, kernel_ioq_cap=1)) as drive_session, one_test(drive_session):
        assert drive_session.drive.bound().info().start_cq_idx == 2


def test_what_a_test_does_to_the_module_is_undone(lab):
    with worker(lab) as drive_session:
        with one_test(drive_session, alone=True):
            drive_session.drive.bound().close()
            drive_session.module.reload(io_queue_depth=32)
            assert drive_session.drive.bound().info().q_depth == 32
        with one_test(drive_session):
            assert module.parameter("io_queue_depth") == "1024"
            drive_session.module.set_parameter("io_queue_depth", 16)
            assert drive_session.drive.bound().info().q_depth == 16
        with one_test(drive_session, alone=True):
            assert drive_session.drive.bound().info().q_depth == 1024
            with pytest.raises(BlockingIOError):
                drive_session.module.unload()
            drive_session.drive.allow_raw_changes()
            with Control() as control:
                control.unbind(lab.target.bdf)
                control.remove(lab.target.bdf)
                control.create(lab.target.bdf)
        with one_test(drive_session):
            round_trip(drive_session.drive.bound())


@pytest.mark.parametrize(
    ("params", "says"),
    [({"io_queue_dept": "64"}, "has no parameter io_queue_dept"), ({"io_queue_depth": "x y"}, "")],
    ids=["misspelt", "malformed"],
)
def test_a_bad_parameter_is_one_message_and_loads_nothing(lab, params, says):
    site = replace(lab, host=replace(lab.host, module=Module(params=params)))
    with worker(site) as drive_session, pytest.raises(SetupError, match=says or "parameters"):  # noqa: SIM117
        with one_test(drive_session, destructive=False):
            pass


def test_a_file_that_is_no_module_is_one_message(lab, tmp_path):
    (tmp_path / "snvme.ko").write_bytes(bytes(4096))
    with pytest.raises(SetupError, match=r"does not load on Linux .* Build it for the running"):
        module.load_module(tmp_path, {})


def test_the_leak_verdict_names_each_kind_of_leak(lab, small):
    def hold_queues(pause):
        with Device(0) as device, UserQueues(device, 2):
            pause()

    with worker(replace(lab, in_vm=True)) as drive_session:
        with pytest.raises(LeakError) as leak, one_test(drive_session):
            drive_session.drive.bound()
            child, file, page = Child(hold_queues), Device(0), HostBuffer(HUGE_PAGE, huge=True)
            page.view[0] = 1
            child.await_ready()
            with Control() as control:
                control.create(small[1].bdf)
        with child, file, page, Control() as control:
            control.remove(small[1].bdf)
    for kind in ("files", "references", "huge pages", "pinned", "/dev/ssnvme1", "queue ids [3, 4]"):
        assert kind in str(leak.value)


def test_a_module_that_cannot_be_unloaded_fails_the_run(lab):
    with pytest.raises(RestoreError, match="cannot be unloaded"), worker(lab) as drive_session:
        with one_test(drive_session, destructive=False):
            pass
        held = Control()
    held.close()
    assert main(["recover"]) == 0


@pytest.mark.kernel_log("seeded by a test")
def test_a_message_logged_up_to_the_last_moment_fails_the_test(lab):
    line = f"<4>snvme {lab.target.bdf}: command timed out (seeded by a test)\n"
    with worker(lab) as drive_session:
        with one_test(drive_session, destructive=False):
            drive_session.log.expect("timed out")
            Path("/dev/kmsg").write_text(line)
        with (
            pytest.raises(KernelLogError, match="timed out"),
            one_test(drive_session, destructive=False),
        ):
            Path("/dev/kmsg").write_text(line)


def test_a_new_media_error_fails_the_run_and_the_host_is_still_restored(lab, monkeypatch):
    real = health.Controller.smart
    with pytest.raises(health.MediaError, match="from 0 to 1"), worker(lab) as drive_session:  # noqa: SIM117
        with one_test(drive_session):
            drive_session.drive.bound()
            # QEMU keeps no count of media errors.
            monkeypatch.setattr(
                health.Controller, "smart", lambda x: real(x)._replace(media_errors=1)
            )
