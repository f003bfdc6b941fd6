"""Putting a drive back. A run's own clean-up and `tutti-qual recover` take the same path."""

import errno
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tutti_native.errors import DeadlineError
from tutti_native.pci import Bdf
from tutti_native.snvme import Control, SnvmeError
from tutti_native.waiting import RepeatedWait, wait_until
from tutti_qual.drive import filesystem, guard, module, write_cache
from tutti_qual.drive.guard import RefusalError
from tutti_qual.drive.host import SharedHost, loaded_by_a_run
from tutti_qual.drive.journal import Journal
from tutti_qual.drive.locks import PATIENCE, Lock
from tutti_qual.drive.node import Rules, TargetNode, node_openers
from tutti_qual.errors import RestoreError
from tutti_qual.host import usage
from tutti_qual.host.drives import SNVME_DRIVER, STOCK_DRIVER, attribute, describe
from tutti_qual.host.usage import Use

RECOVERING = "recovering"
STOCK = Path("/sys/bus/pci/drivers") / STOCK_DRIVER
_START_SECONDS = 150  # a controller may take CAP.TO, up to 127.5 s, to become ready
_BUSY_SECONDS = 10
_SCAN_SECONDS = 20


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C, a test's timeout and their like back until the host is whole again."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM)
    before = [signal.signal(number, lambda got, _: caught.append(got)) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])


class Claim:
    """One drive, with its lock, its journal and its node."""

    def __init__(self, bdf: Bdf, rules: Rules, purpose: str, *, borrow: bool = False) -> None:
        """With `borrow`, a lock that a worker of the same run holds will do."""
        self.bdf = bdf
        self._lock = Lock(f"drive-{bdf}")
        try:
            self._acquire(purpose, borrow)
            self.journal = Journal(bdf)
        except BaseException:
            self._lock.close()
            raise
        self.node = TargetNode(bdf, self.journal, rules)
        self.stock_start_up = RepeatedWait()

    def _acquire(self, purpose: str, borrow: bool) -> None:
        def over() -> bool:
            return self._lock.take() or self._lock.signature()[1] != RECOVERING

        wait_until(over, PATIENCE, f"the recovery of {self.bdf} to end")
        if self._lock.take():
            self._lock.sign(purpose)
        elif not (borrow and self._lock.signature()[1] == purpose):
            raise DriveBusyError(
                self.bdf,
                f"another tutti-qual run (process {self._lock.signature()[0]}) has it. "
                "Let that run end, or stop it.",
            )

    def note_taking(self, disks: int) -> None:
        """Record that the drive is about to leave the stock driver, where it has `disks` disks."""
        identity = {"function": module.inode(self.bdf.sysfs), "module": module.inode(module.SYSFS)}
        self.journal.note("driver", {**identity, "disks": disks})

    def forget_superseded(self) -> list[str]:
        """Drop what a dead run recorded of an snvme that someone has since replaced by hand."""
        now = module.inode(module.SYSFS)
        if now is None or loaded_by_a_run(Journal()):
            return []
        old = [
            key
            for key in ("node", "driver")
            if (self.journal.get(key) or {}).get("module", now) != now
        ]
        if "node" in old:
            self.journal.drop("node")
        if "driver" in old and self.bdf.driver() == SNVME_DRIVER:
            self.journal.drop("driver")
            return [f"left {self.bdf} with snvme, because someone else has bound it since"]
        return []

    def close(self) -> None:
        self._lock.close()


class DriveBusyError(RefusalError):
    """A live run holds the drive's lock."""


def is_stale(journal: Journal) -> bool:
    """Whether a journal lists more than a node that was left on purpose."""
    node = journal.get("node")
    waiting = node and "left" in node and node["inode"] in module.nodes()
    changed = any(key in journal for key in ("driver", "filesystem", write_cache.KEY))
    return changed or bool(node and not waiting)


def despite_probes(call: Callable[[], None]) -> None:
    """Repeat an ioctl that is refused because udev, say, has the disk open for a moment."""

    def accepted() -> bool:
        try:
            call()
        except SnvmeError as error:
            if error.errno != errno.EBUSY:
                raise
            return False
        return True

    try:
        wait_until(accepted, _BUSY_SECONDS, "the disk to be closed")
    except DeadlineError:
        call()


def _node_uses(minors: list[int]) -> list[Use]:
    holders = node_openers(minors)
    return [Use("snvme", x.device, f"is open in {x}", "Stop that process") for x in holders]


def _let_start_up_end(bdf: Bdf) -> None:
    """Tutti's module starts a controller after BIND returns, and can hang if it is unbound then."""

    def ended() -> bool:
        drive = describe(bdf)
        return drive.state not in ("new", "resetting", "connecting") and not drive.unresolved

    with suppress(DeadlineError):
        wait_until(ended, _SCAN_SECONDS, f"the start-up of {bdf} to end")


def unbind(claim: Claim) -> None:
    """Take the drive from snvme, unless someone has begun to use it there."""
    claim.node.recorded_minor()
    bdf, minor = claim.bdf, claim.node.known_minor()
    if not module.is_ours():
        _let_start_up_end(bdf)
    # In our module every open disk and node holds a reference, so an idle one needs no search.
    if not module.is_ours() or attribute(module.SYSFS / "refcnt") != "0":
        uses = guard.lasting(lambda: usage.live_uses(describe(bdf)))
        uses += _node_uses(list(module.nodes().values()) if minor is None else [minor])
        if uses:
            raise RefusalError(bdf, "it stays with snvme, where it is in use.", uses)
    with Control() as control:
        despite_probes(lambda: control.unbind(bdf))


def give_to_stock(claim: Claim) -> list[str]:
    """Bind the stock driver, and wait for the disks that the drive had."""
    bdf, was = claim.bdf, claim.bdf.driver()
    if was == SNVME_DRIVER:
        unbind(claim)
    if bdf.driver() is None:
        if reserved := [use for use in usage.driver_uses(describe(bdf)) if use.kind == "reserved"]:
            raise RefusalError(bdf, "it is meant for another driver.", reserved)
        try:
            (STOCK / "bind").write_text(str(bdf))
        except OSError as error:
            raise RestoreError(
                f"the nvme driver did not take {bdf}: {error.strerror}. Check that it is loaded "
                f"(`modprobe nvme`) and read the kernel log, then run `tutti-qual recover {bdf}`."
            ) from None

    def ready(disks: int) -> bool:
        drive = describe(bdf)
        if drive.driver != STOCK_DRIVER:
            raise RestoreError(f"the nvme driver gave {bdf} up. Read the kernel log.")
        there = [disk for disk in drive.namespaces if disk.size_bytes and disk.path.exists()]
        return drive.state == "live" and not drive.unresolved and len(there) >= disks

    had = (claim.journal.get("driver") or {}).get("disks", 0)
    what = f"the nvme driver to bring up {bdf} and its disks"
    if was != STOCK_DRIVER:
        claim.stock_start_up.until(lambda: ready(had), _START_SECONDS, what)
    elif not ready(had):
        # Someone else gave it back, and may have deleted a namespace since.
        claim.stock_start_up.until(lambda: ready(0), _START_SECONDS, what)
        with suppress(DeadlineError):
            wait_until(lambda: ready(had), _SCAN_SECONDS, what)
    return [] if was == STOCK_DRIVER else [f"gave {bdf} back to the nvme driver"]


def restore(claim: Claim, host: SharedHost) -> list[str]:
    """Undo what the drive's journal lists, and say what was done or left."""
    bdf, journal, done = claim.bdf, claim.journal, []
    claim.node.close_devices()
    if "filesystem" in journal:
        done += filesystem.unmount(bdf)
    if "driver" in journal:
        # A drive that was replaced, or that someone has given to vfio since, is not ours to move.
        same = journal.get("driver")["function"] == module.inode(bdf.sysfs)
        if same and bdf.driver() in (None, SNVME_DRIVER, STOCK_DRIVER):
            if not module.is_ours():
                host.keep_binding_lock()
            try:
                done += give_to_stock(claim)
            finally:
                host.release_binding_lock()
        journal.drop("driver")
    if "filesystem" in journal:
        done += filesystem.wipe(bdf, journal)
    return done + write_cache.put_back(bdf, journal) + claim.node.release()


def take_over(claim: Claim, *, adopt_node: bool) -> list[str]:
    """Record a drive that no run left behind as one to put back, if it is not in use."""
    bdf = claim.bdf
    guard.require_nvme(bdf)
    half_bound = bdf.driver() != STOCK_DRIVER
    if not half_bound and not adopt_node:
        return []
    drive = describe(bdf)
    # Having snvme, or no driver, is the complaint here, and no reason to refuse.
    uses = [use for use in usage.driver_uses(drive) if use.kind not in ("snvme", usage.UNKNOWN)]
    uses += guard.lasting(lambda: usage.live_uses(drive) + usage.content_uses(drive))
    if uses:
        raise RefusalError(bdf, "no run recorded it, and it may be in use.", uses)
    said = []
    # Only CREATE tells which node is this drive's, and a foreign module would keep one it made.
    if module.nodes() and (module.is_ours() or adopt_node or drive.driver == SNVME_DRIVER):
        if uses := _node_uses([claim.node.minor]):
            raise RefusalError(bdf, "no run recorded it, and it is in use.", uses)
        if adopt_node:
            claim.node.adopt(module.inode(claim.node.path))
        elif claim.node.recorded_minor() is None:
            said = [f"left {claim.node.path}, which someone else made; --adopt-node removes it"]
    if half_bound:
        claim.note_taking(disks=0)
    return said
