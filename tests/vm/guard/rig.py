"""Runs without pytest's start-up cost, and the state of the guest that they must not change."""

import mmap
import os
import signal
import traceback
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from tutti_native.pci import Bdf
from tutti_native.process import run
from tutti_native.snvme import Device, UserQueues
from tutti_native.waiting import wait_until
from tutti_qual.drive import module
from tutti_qual.drive.host import huge_pages
from tutti_qual.drive.journal import STATE_DIR
from tutti_qual.drive.session import DriveSession
from tutti_qual.host import usage
from tutti_qual.host.drives import describe, entries, nvme_functions
from tutti_qual.inventory.model import Target
from tutti_qual.recorder import Recorder
from tutti_qual.site import Site

MARKS = [pytest.mark.destructive, pytest.mark.once, pytest.mark.vm_only]
SECONDS = 240
_CHUNK = 1 << 20


def sh(script: str) -> str:
    return run(["sh", "-ec", script], timeout=SECONDS).stdout.strip()


def lab_site(site: Site, target: Target, **changes: object) -> Site:
    """The guest, posing as a lab host that is not disposable."""
    host = replace(site.host, vm=None, disposable=False)
    settings = {"host": host, "in_vm": False, "allow_destructive": True, **changes}
    return replace(site, target=target, **settings)


@contextmanager
def worker(site: Site, record: Recorder | None = None) -> Iterator[DriveSession]:
    """What the plugin does around a session."""
    drive_session = DriveSession(site, record or Recorder())
    with drive_session.log:
        try:
            yield drive_session
        finally:
            drive_session.finish()


@contextmanager
def one_test(
    drive_session: DriveSession, *, destructive: bool = True, alone: bool = False
) -> Iterator[None]:
    """What the plugin does around a test."""
    drive_session.await_turn(alone=alone)
    try:
        drive_session.begin(destructive=destructive)
        try:
            yield
        except BaseException:
            drive_session.end(passed=False)
            raise
        drive_session.end(passed=True)
        drive_session.judge_log()
    finally:
        drive_session.next_test()


def round_trip(device: Device) -> None:
    with UserQueues(device, 1) as queues:
        data = queues.allocate(64 << 10)
        blocks = data.size // queues.info.block_size
        queues[0].check_pattern(queues[0].write_pattern(0, blocks, data), 0, blocks, data)


class Child:
    """A forked process. `body` gets a function that says it is ready and waits to be let go."""

    def __init__(self, body: Callable[[Callable[[], None]], object]) -> None:
        self._ready, ready = os.pipe2(os.O_NONBLOCK)
        go, self._go = os.pipe()
        self.pid, self._status = os.fork(), None
        if self.pid == 0:
            try:
                body(lambda: (os.write(ready, b"!"), os.read(go, 1)))
                os._exit(0)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
        os.close(ready)
        self._far_go = go

    def await_ready(self) -> None:
        def spoke() -> bytes | None:
            try:
                return os.read(self._ready, 1) or b"ended"
            except BlockingIOError:
                return None

        assert wait_until(spoke, SECONDS, "the child to be ready") == b"!"

    def let_go(self) -> None:
        os.write(self._go, b"!")

    def _ended(self) -> bool:
        if self._status is None and (reaped := os.waitpid(self.pid, os.WNOHANG))[0]:
            self._status = os.waitstatus_to_exitcode(reaped[1])
        return self._status is not None

    def wait(self) -> int | None:
        wait_until(self._ended, SECONDS, "the child to end")
        return self._status

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._ended():
            os.kill(self.pid, signal.SIGKILL)
            self.wait()
        for fd in (self._ready, self._go, self._far_go):
            os.close(fd)


def checksum(disk: Path) -> int:
    """A CRC over every byte, read past the page cache. Runs of zeros are only counted."""
    total, zeros = 0, bytes(_CHUNK)
    fd = os.open(disk, os.O_RDONLY | os.O_DIRECT)
    try:
        with mmap.mmap(-1, _CHUNK) as chunk:
            while size := os.readv(fd, [chunk]):
                data = chunk[:size]
                total = zlib.crc32(b"0" if data == zeros else data, total)
    finally:
        os.close(fd)
    return total


def binding_of(bdf: Bdf) -> tuple[str | None, int | None]:
    """The driver, and something that changes whenever it is bound anew."""
    return bdf.driver(), bdf.driver() and os.lstat(bdf.sysfs / "driver").st_ino


def await_disks(bdf: Bdf, count: int = 1) -> None:
    def there() -> bool:
        disks = describe(bdf).namespaces
        return sum(disk.size_bytes > 0 and disk.path.exists() for disk in disks) >= count

    wait_until(there, SECONDS, f"the disks of {bdf}")


def host_state(bdf: Bdf) -> dict[str, object]:
    """All that a run may change, and must put back."""
    return {
        "drivers": {str(function): function.driver() for function in nvme_functions()},
        "module": module.is_loaded(),
        "depth": module.parameter("io_queue_depth"),
        "nodes": module.nodes(),
        "huge pages": huge_pages(),
        "mounts": Path("/proc/self/mounts").read_text(),
        "signatures": usage.content_uses(describe(bdf)),
        "journals": [file.name for file in entries(STATE_DIR)],
    }
