"""The ways in which a process holds a node with no descriptor in /proc/PID/fd."""

import array
import ctypes
import mmap
import os
import socket
import threading
from pathlib import Path

import pytest

from tutti_native.snvme import raw
from tutti_native.waiting import wait_until
from tutti_qual.drive import guard

from ..guard.rig import SECONDS, Child, checksum

pytestmark = [pytest.mark.safe, pytest.mark.once, pytest.mark.vm_only]
LIBC = ctypes.CDLL(None)
EXIT_THREAD, RING_SETUP, RING_REGISTER = 60, 425, 427
REGISTER_FILES, CLONE_FILES = 2, 0x400


def plainly(path, pause):
    with open(path, "rb"):
        pause()


def after_the_main_thread(path, pause):
    def outlive():
        state = Path("/proc/self/status")
        wait_until(lambda: "zombie" in state.read_text(), SECONDS, "the main thread to exit")
        plainly(path, pause)

    threading.Thread(target=outlive).start()
    LIBC.syscall(EXIT_THREAD, 0)


def in_a_table_of_its_own(path, pause):
    def alone():
        assert LIBC.unshare(CLONE_FILES) == 0
        plainly(path, pause)

    thread = threading.Thread(target=alone)
    thread.start()
    thread.join()


def new_ring(path):
    ring = LIBC.syscall(RING_SETUP, 4, ctypes.create_string_buffer(120))
    with open(path, "rb") as file:
        files = (ctypes.c_int * 2)(-1, file.fileno())
        assert LIBC.syscall(RING_REGISTER, ring, REGISTER_FILES, files, 2) == 0
    return ring


def in_a_ring(path, pause):
    new_ring(path)
    pause()


def in_a_ring_with_no_descriptor(path, pause):
    ring = new_ring(path)
    raw.mmap(4096, mmap.PROT_READ, mmap.MAP_SHARED, ring)
    os.close(ring)
    pause()


def in_flight(path, pause):
    near, _far = socket.socketpair()
    with open(path, "rb") as file:
        rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [file.fileno()])
        near.sendmsg([b"!"], [rights])
    pause()


def mapped_through_a_deleted_node(path, pause):
    os.mknod("/run/alias", path.stat().st_mode, path.stat().st_rdev)
    with open("/run/alias", "rb") as file:
        raw.mmap(4096, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno())
    os.unlink("/run/alias")
    pause()


@pytest.mark.parametrize(
    ("hold", "node", "says"),
    [
        (plainly, "other_port", "is open in process {}"),
        (after_the_main_thread, "controller", "is open in process {}"),
        (in_a_table_of_its_own, "disk", "is open in process {}"),
        (in_a_ring, "disk", "an io_uring of process {}"),
        (in_a_ring, "generic", "an io_uring of process {}"),
        (in_a_ring_with_no_descriptor, "disk", "is held open by"),
        (in_flight, "disk", "descriptors are waiting for process {}"),
        (mapped_through_a_deleted_node, "disk", "is open in process {}"),
    ],
)
def test_a_drive_that_a_process_holds_is_refused_untouched(rig, hold, node, says):
    path = Path(str(rig.disk).replace("nvme", "ng")) if node == "generic" else getattr(rig, node)
    with Child(lambda pause: hold(path, pause)) as child:
        child.await_ready()
        rig.assert_refused(path.name, says.format(child.pid))


def test_reads_that_only_the_drive_counts_are_refused(rig, monkeypatch):
    """As another host's would be, they are over before any table is looked at."""
    smart = guard.Controller.smart
    with monkeypatch.context() as patch:
        patch.setattr(guard.Controller, "smart", lambda self: (checksum(rig.disk), smart(self))[1])
        rig.assert_refused("is serving reads or writes")


def test_rings_and_sockets_that_hold_other_files_are_no_use(rig, tmp_path):
    namesake = tmp_path / rig.disk.name
    namesake.touch()

    def hold_others(pause):
        new_ring(namesake)
        new_ring(rig.neighbour)
        in_a_ring_with_no_descriptor(rig.neighbour, lambda: in_flight(rig.neighbour, pause))

    with Child(hold_others) as child:
        child.await_ready()
        guard.check(rig.target, allowed=True)
