"""However a run ends, the host goes back to how it was."""

import os
import signal

import pytest

from tutti_native.pci import Bdf
from tutti_native.snvme import Control, Device
from tutti_qual.cli import main
from tutti_qual.drive import filesystem, module, restore
from tutti_qual.drive.host import SharedHost
from tutti_qual.drive.journal import Journal
from tutti_qual.host import usage
from tutti_qual.host.drives import describe
from tutti_qual.recorder import Recorder

from . import rig
from .rig import MARKS, Child, await_disks, binding_of, host_state, one_test, sh, worker

pytestmark = [*MARKS, pytest.mark.usefixtures("restored")]

# The run is signalled as this function returns.
POINTS = {
    "module loaded": (module, "load_module"),
    "node made": (Control, "create"),
    "huge pages reserved": (SharedHost, "reserve_huge_pages"),
    "parameter changed": (module, "write_parameter"),
    "bind sent": (Control, "bind"),
    "queues live": (rig.UserQueues, "add"),
    "filesystem made": (filesystem, "run"),
    "filesystem mounted": (filesystem, "make"),
    "unbound": (Control, "unbind"),
    "back with nvme": (restore, "give_to_stock"),
    "node removed": (Control, "remove"),
}


def run_until(site, point, number=signal.SIGKILL):
    """A whole run in a child, which gets the signal at `point`. Returns its status."""
    owner, name = POINTS[point]
    real = getattr(owner, name)
    armed = [point != "back with nvme"]  # a bind passes through that function too

    def signalled(*args, **kwargs):
        result = real(*args, **kwargs)
        if armed[0]:
            armed[0] = False
            os.kill(os.getpid(), number)
        return result

    def body(_):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        setattr(owner, name, signalled)
        with worker(site) as drive_session, one_test(drive_session):
            rig.round_trip(drive_session.drive.bound(depth=64))
            if "filesystem" in point:
                with drive_session.drive.filesystem():
                    pass
            armed[0] = True

    with Child(body) as child:
        return child.wait()


@pytest.mark.parametrize("point", POINTS)
def test_recover_undoes_a_run_killed_at(lab, restored, point):
    assert run_until(lab, point) == -signal.SIGKILL
    assert host_state(lab.target.bdf) != restored
    assert main(["recover"]) == 0


def test_the_next_run_recovers_and_accepts_the_patterns_left(lab, site):
    assert run_until(lab, "filesystem mounted") == -signal.SIGKILL
    record = Recorder()
    with worker(lab, record) as drive_session, one_test(drive_session):
        rig.round_trip(drive_session.drive.bound())
    assert any("killed: wiped the scratch filesystem" in note for note in record.notes)
    assert usage.uses(lab.target.bdf) == []


def test_a_run_on_another_drive_recovers_too(lab, site, small):
    assert run_until(lab, "bind sent") == -signal.SIGKILL
    with (
        worker(rig.lab_site(site, small[1])) as drive_session,
        one_test(drive_session, destructive=False),
    ):
        assert lab.target.bdf.driver() == "nvme"


@pytest.mark.parametrize("point", ["node made", "bind sent", "unbound"])
def test_ctrl_c_restores_by_itself(lab, point):
    assert run_until(lab, point, signal.SIGINT) == 1


def test_a_filesystem_with_another_uuid_is_never_wiped(lab, disk):
    assert run_until(lab, "filesystem made") == -signal.SIGKILL
    sh(f"tune2fs -f -U random {describe(lab.target.bdf).namespaces[0].path}")
    assert main(["recover"]) == 0
    assert [use.kind for use in usage.uses(lab.target.bdf)] == ["signature"]
    sh(f"wipefs -aq {describe(lab.target.bdf).namespaces[0].path}")


def test_a_drive_that_someone_took_up_after_the_kill_stays_bound(lab, capsys):
    bdf = lab.target.bdf
    assert run_until(lab, "queues live") == -signal.SIGKILL
    with open(describe(bdf).namespaces[0].path, "rb"):
        assert main(["recover"]) != 0
    assert "is open in process" in capsys.readouterr().err
    assert bdf.driver() == "snvme"
    assert main(["recover", str(bdf)]) == 0


@pytest.fixture
def half_bound(lab):
    """The target as a failed smoke test leaves it, with nothing on record."""
    module.load_module(None, {})
    with Control() as control:
        minor = control.create(lab.target.bdf)
        control.bind(lab.target.bdf)
    await_disks(lab.target.bdf)
    yield minor
    module.unload()


def test_an_unrecorded_drive_must_pass_the_in_use_check(lab, half_bound, capsys):
    bdf = lab.target.bdf
    binding, disk = binding_of(bdf), describe(bdf).namespaces[0].path

    def serve(pause):
        with Device(half_bound):
            pause()

    with Child(serve) as child:
        child.await_ready()
        assert main(["recover", str(bdf)]) != 0
    assert f"is open in process {child.pid}" in capsys.readouterr().err
    sh(f"mkswap -q {disk} 4096")
    assert main(["recover", str(bdf)]) != 0
    sh(f"wipefs -aq {disk}")
    assert main(["recover"]) == main(["recover", "--recorded", str(bdf)]) == 0
    assert binding_of(bdf) == binding and not Journal(bdf)

    assert main(["recover", str(bdf)]) == 0
    assert (bdf.driver(), len(module.nodes()), module.is_loaded()) == ("nvme", 1, True)
    assert "someone else made" in capsys.readouterr().out


def test_a_dead_runs_record_does_not_reach_a_module_loaded_since(lab, request):
    assert run_until(lab, "bind sent") == -signal.SIGKILL
    module.unload()
    request.getfixturevalue("half_bound")
    before = binding_of(lab.target.bdf), module.nodes()
    assert main(["recover"]) == 0
    assert (binding_of(lab.target.bdf), module.nodes()) == before
    assert main(["recover", str(lab.target.bdf)]) == 0


def test_recover_gives_a_driverless_drive_back(lab):
    bdf = lab.target.bdf
    sh(f"echo {bdf} > {bdf.sysfs}/driver/unbind")
    assert main(["recover", str(bdf)]) == 0


def test_recover_leaves_other_devices_and_live_runs_alone(lab, capsys):
    virtio = Bdf.parse("00:01.0")
    binding = binding_of(virtio)
    assert main(["recover", str(virtio)]) != 0
    assert binding_of(virtio) == binding
    with worker(lab) as drive_session, one_test(drive_session):
        drive_session.drive.bound()
        assert main(["recover"]) == 0
        assert main(["recover", str(lab.target.bdf)]) != 0
        assert lab.target.bdf.driver() == "snvme"
    assert "another tutti-qual run" in capsys.readouterr().err
