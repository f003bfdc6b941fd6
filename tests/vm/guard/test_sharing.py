"""A run beside other users of the host: readers, snvme's other clients, and other runs."""

import os
import select
import signal
from dataclasses import replace

import pytest

from tutti_native.errors import SetupError
from tutti_native.snvme import Control, Device
from tutti_qual.cli import main
from tutti_qual.drive import module, node
from tutti_qual.drive.guard import RefusalError
from tutti_qual.drive.health import controller_of
from tutti_qual.drive.host import huge_pages
from tutti_qual.errors import NotApplicableError
from tutti_qual.host.drives import describe
from tutti_qual.inventory.model import Module
from tutti_qual.recorder import Recorder

from .rig import MARKS, Child, await_disks, binding_of, checksum, one_test, round_trip, sh, worker

pytestmark = [*MARKS, pytest.mark.usefixtures("restored")]


def safe_work(drive_session):
    """What the safe rung does."""
    with one_test(drive_session, destructive=False):
        device = drive_session.claim.node.open()
        controller_of(drive_session.target.bdf).smart()
        with device.create_group(), device.allocate(4096), device.map_bar0():
            if drive_session.claim.node.ours:
                device.set_kernel_ioq_cap(drive_session.queue_cap())


def repeat(action):
    """A child's body: `action` over and over, from when it is let go until SIGUSR1."""

    def body(pause):
        stop = []
        signal.signal(signal.SIGUSR1, lambda *_: stop.append(True))
        action()
        pause()
        while not stop:
            action()
            select.select([], [], [], 0.02)
        action()

    return body


def stop(child):
    os.kill(child.pid, signal.SIGUSR1)
    assert child.wait() == 0


def test_safe_leaves_a_reader_of_a_mounted_drive_undisturbed(lab, disk, tmp_path):
    content = os.urandom(1 << 16)
    sh(f"mkfs.ext4 -q -E nodiscard -O ^has_journal {disk} 8M; mount -t ext4 {disk} {tmp_path}")
    (tmp_path / "data").write_bytes(content)
    sh(f"mount -o remount,ro {tmp_path}")

    def read():
        with open(tmp_path / "data", "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            assert file.read() == content

    try:
        before = checksum(disk), binding_of(lab.target.bdf)
        with Child(repeat(read)) as reader:
            reader.await_ready()
            reader.let_go()
            with worker(replace(lab, allow_destructive=False)) as drive_session:
                safe_work(drive_session)
            stop(reader)
        assert (checksum(disk), binding_of(lab.target.bdf)) == before
    finally:
        sh(f"umount {tmp_path}; wipefs -aq {disk}")


@pytest.fixture
def served(small):
    """Another process serves the second drive through an snvme that was loaded for it."""
    bdf, disks = small[1].bdf, len(describe(small[1].bdf).namespaces)
    module.load_module(None, {"io_queue_depth": "64"})
    with Control() as control:
        minor = control.create(bdf)
        with Device(minor) as device:
            device.set_kernel_ioq_cap(3)
            control.bind(bdf)
            device.wait_ready()

    def serve():
        with Device(minor) as device:
            round_trip(device)

    before = binding_of(bdf), module.nodes(), module.inode(module.SYSFS)
    try:
        with Child(repeat(serve)) as server:
            server.await_ready()
            server.let_go()
            yield small[1]
            stop(server)
        assert (binding_of(bdf), module.nodes(), module.inode(module.SYSFS)) == before
        assert module.parameter("io_queue_depth") == "64"
        with Control() as control, Device(minor) as device:
            control.unbind(bdf)
            control.bind(bdf)
            assert device.wait_ready().start_cq_idx <= 4, "the node's cap was changed"
    finally:
        module.unload()
        sh(f"echo {bdf} > /sys/bus/pci/drivers/nvme/bind")
        await_disks(bdf, disks)


def test_a_module_found_loaded_is_qualified_as_it_is(lab, served):
    record = Recorder()
    with worker(lab, record) as drive_session:
        with one_test(drive_session):
            device = drive_session.drive.bound()
            assert device.info().q_depth == 64
            round_trip(device)
            with pytest.raises(NotApplicableError, match="not given other parameters"):
                drive_session.drive.bound(depth=1024)
        with one_test(drive_session, alone=True), pytest.raises(NotApplicableError, match="alone"):
            drive_session.module.unload()
    assert "found loaded" in record.environment["module"]


def test_a_module_found_loaded_must_be_the_one_asked_for(lab, served, tmp_path):
    def qualify(wanted):
        with worker(replace(lab, host=replace(lab.host, module=wanted))) as drive_session:
            safe_work(drive_session)

    built = (module.module_folder(None) / "snvme.ko").read_bytes()
    note = (module.SYSFS / "notes/.note.gnu.build-id").read_bytes()
    (tmp_path / "snvme.ko").write_bytes(built)
    qualify(Module(tmp_path, {"io_queue_depth": "0x40"}))
    with pytest.raises(SetupError, match="has io_queue_depth=64 and not 128"):
        qualify(Module(params={"io_queue_depth": "128"}))
    (tmp_path / "snvme.ko").write_bytes(built.replace(note, note[:-4] + b"else"))
    with pytest.raises(SetupError, match=f"snvme is not the build in {tmp_path}"):
        qualify(Module(tmp_path))


def test_a_drive_served_for_someone_else_is_only_looked_at(lab, served):
    with worker(replace(lab, target=served)) as drive_session:
        safe_work(drive_session)
        for change in (drive_session.claim.node.require_ours, drive_session.claim.node.remove):
            with pytest.raises(NotApplicableError, match="someone else made"):
                change()
        with pytest.raises(RefusalError, match="already served by snvme"), one_test(drive_session):
            pass


def test_an_idle_node_that_someone_else_made_is_kept_until_adopted(lab):
    bdf = lab.target.bdf
    module.load_module(None, {})
    with Control() as control:
        control.create(bdf)
    before = module.nodes(), binding_of(bdf)
    with worker(lab) as drive_session, one_test(drive_session):  # noqa: SIM117
        with pytest.raises(RefusalError, match="--adopt-node"):
            drive_session.drive.bound()
    assert main(["recover", str(bdf)]) == 0
    assert (module.nodes(), binding_of(bdf)) == before
    assert main(["recover", "--adopt-node", str(bdf)]) == 0
    assert not module.nodes()
    module.unload()


@pytest.fixture
def foreign(monkeypatch):
    """Our module passes for Tutti's, and may not be sent a REMOVE or be unloaded."""
    with monkeypatch.context() as patch:
        patch.setattr(module, "is_ours", lambda: False)
        patch.setattr(Control, "remove", lambda *_: pytest.fail("a node was removed"))
        patch.setattr(module, "unload", lambda *_: pytest.fail("the module was unloaded"))
        yield
    with Control() as control:
        for bdf in node.recorded_nodes().values():
            control.remove(bdf)
    assert main(["recover"]) == 0


def test_a_foreign_modules_node_is_left_reported_and_used_again(lab, foreign):
    def modes():
        return {os.stat(path).st_mode & 0o777 for path in ("/dev/ssnvme0", "/dev/snvm_control")}

    for _ in range(2):
        record = Recorder()
        with worker(lab, record) as drive_session, one_test(drive_session):
            round_trip(drive_session.drive.bound(depth=64))
            assert modes() == {0o666}, "a test must meet the nodes as the module made them"
            for removal in (drive_session.drive.nodeless, drive_session.drive.raw_remove):
                with pytest.raises(NotApplicableError, match="corrupts kernel memory"):
                    removal()
        for path in ("left /dev/ssnvme0", "/dev/snvm_control"):
            assert any(path in note and "root only" in note for note in record.notes)
        assert modes() == {0o600}
        assert main(["recover", str(lab.target.bdf)]) == 0
        assert (lab.target.bdf.driver(), len(module.nodes()), modes()) == ("nvme", 1, {0o600})


def test_a_node_that_we_left_is_no_longer_ours_once_someone_binds_through_it(lab):
    bdf = lab.target.bdf
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "is_ours", lambda: False)
        with worker(lab) as drive_session:
            safe_work(drive_session)
        with Control() as control:
            control.bind(bdf)
        with worker(lab) as drive_session, one_test(drive_session, destructive=False):
            assert not drive_session.claim.node.ours
            assert drive_session.module.serves_strangers()
    assert bdf.driver() == "snvme"
    assert main(["recover", "--adopt-node", str(bdf)]) == 0


def test_a_foreign_module_gets_no_node_beyond_its_table(lab, served, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(module, "is_ours", lambda: False)
        patch.setattr(node, "NODE_LIMIT", 1)
        with worker(lab) as drive_session, pytest.raises(SetupError, match="a ninth"):
            safe_work(drive_session)


def test_a_foreign_module_binds_nothing_while_a_bystander_is_driverless(lab, small, foreign):
    other = small[1].bdf
    with worker(replace(lab, target=small[1])) as drive_session:
        safe_work(drive_session)
    disks, binding = len(describe(other).namespaces), binding_of(lab.target.bdf)
    sh(f"echo {other} > {other.sysfs}/driver/unbind")
    with worker(lab) as drive_session, one_test(drive_session):
        for bind in (drive_session.drive.bound, drive_session.drive.raw_bind):
            with pytest.raises(SetupError, match=f"{other} has no driver"):
                bind()
    assert binding_of(lab.target.bdf) == binding
    assert main(["recover", str(other)]) == 0
    await_disks(other, disks)


def test_a_second_run_is_refused_until_the_first_dies(lab):
    def first(pause):
        with worker(lab):
            pause()

    with Child(first) as child:
        child.await_ready()
        with pytest.raises(RefusalError, match=f"process {child.pid}"), worker(lab):
            pass
    with worker(lab) as drive_session:
        safe_work(drive_session)


def test_the_last_run_out_unloads_and_gives_back_huge_pages(lab, small):
    def other(pause):
        with worker(replace(lab, target=small[1])) as drive_session, one_test(drive_session):
            device = drive_session.drive.bound(depth=128)
            pause()
            assert device.info().q_depth == 128
            round_trip(device)

    with Child(other) as child:
        with worker(lab) as drive_session, one_test(drive_session):
            assert drive_session.drive.bound().info().q_depth == 1024
            child.await_ready()
        assert module.is_loaded() and huge_pages()
        child.let_go()
        assert child.wait() == 0


def test_workers_that_each_want_both_drives_take_turns(lab, small):
    site = replace(lab, host=replace(lab.host, targets=tuple(small)))

    def work(target, pause):
        with worker(replace(site, target=target)) as drive_session:
            with one_test(drive_session):
                drive_session.drive.bound()
                pause()
            with one_test(drive_session, alone=True):
                assert (
                    drive_session.module.refcount() == 0 and len(drive_session.module.nodes()) <= 1
                )
                for drive in drive_session.borrow(4, at_least=2):
                    round_trip(drive.bound(depth=64))
            with one_test(drive_session):
                round_trip(drive_session.drive.bound())

    with Child(lambda p: work(small[0], p)) as one, Child(lambda p: work(small[1], p)) as two:
        for child in (one, two):
            child.await_ready()
        for child in (one, two):
            child.let_go()
        assert (one.wait(), two.wait()) == (0, 0)


def test_a_borrowed_drive_is_guarded_and_never_another_runs(lab, small):
    site = replace(lab, host=replace(lab.host, targets=tuple(small)))
    with worker(site) as drive_session, one_test(drive_session, alone=True):
        with pytest.raises(NotApplicableError, match="needs 3 scratch targets"):
            drive_session.borrow(3, at_least=3)
        with open(describe(small[1].bdf).namespaces[0].path, "rb"):  # noqa: SIM117
            with pytest.raises(RefusalError, match="is open in"):
                drive_session.borrow(2, at_least=2)
        stranger = replace(site, target=small[1], run_id="another")
        with worker(stranger), pytest.raises(RefusalError, match="another tutti-qual run"):
            drive_session.borrow(2, at_least=2)
