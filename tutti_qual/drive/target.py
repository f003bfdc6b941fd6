"""The guarded drive: the one object that can bind."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from tutti_native.errors import DeadlineError, QualError
from tutti_native.snvme import Control, Device, DeviceInfo
from tutti_qual.drive import filesystem, leaks, module, restore, write_cache
from tutti_qual.drive.budget import derive_cap, grant_of
from tutti_qual.drive.formats import Namespaces
from tutti_qual.drive.guard import RefusalError
from tutti_qual.drive.health import Controller
from tutti_qual.drive.health_watch import HealthWatch
from tutti_qual.drive.hold import Hold
from tutti_qual.drive.host import SharedHost
from tutti_qual.drive.loaded import LoadedModule
from tutti_qual.drive.node import Rules
from tutti_qual.errors import NotApplicableError
from tutti_qual.host.drives import SNVME_DRIVER, STOCK_DRIVER, BlockDevice, describe
from tutti_qual.inventory.model import Target
from tutti_qual.recorder import Recorder
from tutti_qual.site import Site

RING_HUGE_PAGES = 16


def rules_of(site: Site) -> Rules:
    return Rules(site.host.disposable, site.in_vm)


class GuardedDrive:
    """A scratch target that has passed the guard, and passes it again whenever it leaves `nvme`.

    A bind is slow, so the drive stays as the last test left it until one asks for another state.
    """

    def __init__(
        self,
        target: Target,
        claim: restore.Claim,
        host: SharedHost,
        site: Site,
        health: HealthWatch | None = None,
    ) -> None:
        self.target, self.bdf, self.serial = target, target.bdf, (target.serial or "").strip()
        self.node = claim.node
        self._claim, self._host, self._site, self._rules = claim, host, site, rules_of(site)
        self._allowed = site.allow_destructive or site.in_vm
        self._pass_guard()
        self.health = health or HealthWatch(self.bdf, Recorder())
        self.health.prepare_for_writes(Controller(self.controller_node))
        self.grant = grant_of(self.bdf)
        self.cap = derive_cap(self.grant, site)
        self.names: set[str] = set()  # what the kernel log has called it
        self._pool = leaks.PoolWatch(site.in_vm)
        self._binding: tuple[str | None, int] | None = None  # the depth and cap of a clean bind
        self._instance: tuple[int | None, int | None] = (None, None)
        self._info: DeviceInfo | None = None
        self._opened = 0
        self._hold: Hold | None = None
        self._cleared = False  # the guard has passed during this test

    @property
    def disks(self) -> list[Path]:
        """The namespaces' block devices, under whichever driver has the drive."""
        return [disk.path for disk in describe(self.bdf).namespaces]

    @property
    def disk(self) -> Path:
        return Path(self.node.view.disk())

    @property
    def controller_node(self) -> Path:
        drive = describe(self.bdf)
        if drive.driver != STOCK_DRIVER or drive.controller_node is None:
            raise QualError(f"{self.bdf} is not with the nvme driver; call stock() first")
        return drive.controller_node

    @property
    def info(self) -> DeviceInfo:
        if self._info and self._intact():
            return self._info
        # It stays open: with some modules, a close releases maps made through other files.
        return self.open().wait_ready()

    def open(self) -> Device:
        return self.node.open()

    def bound(
        self, depth: int | None = None, cap: int | None = None, fresh: bool = False
    ) -> Device:
        """Have snvme serve the drive, by default at the module's depth and with the derived cap."""
        self._require_own_node()
        with self._host.binding(None):
            usual = module.parameter("io_queue_depth")
        change = None if depth is None or str(depth) == usual else depth
        if change is not None:
            self._require_settable_depth(usual, change)
        wanted = (usual if change is None else str(change), self.cap if cap is None else cap)
        if fresh or self._binding != wanted or not self._intact():
            self._bind(change, wanted[1])
            if wanted[1] != self.cap:
                self._pool.suspect = True
            elif self._pool_is_stale():
                self.renew_node()
                self._bind(change, wanted[1])
            self._binding = wanted
        return self.open()

    def unbound(self) -> Device:
        """Leave the drive with a node and no driver."""
        self._require_own_node()
        self._check_pool()
        self._begin_change()
        self._take()
        if self.bdf.driver() == SNVME_DRIVER:
            restore.unbind(self._claim)
        elif self.bdf.driver() == STOCK_DRIVER:
            (restore.STOCK / "unbind").write_text(str(self.bdf))
        return self._open_with_usual_cap()

    def stock(self) -> Device:
        """Leave the drive with a node and the stock driver, idle."""
        self._require_own_node()
        self._check_pool()
        self._to_stock()
        return self._open_with_usual_cap()

    def hold(self) -> BlockDevice:
        """Leave the drive with the stock driver, and claim its disks. Returns the tested one.

        No module is needed. The claim lasts until the drive is moved or put back.
        """
        if self._hold and self._hold.disks != describe(self.bdf).namespaces:
            self.let_go()  # it was reset or replaced, so it faces the guard again
        if not self._hold:
            if self.bdf.driver() != STOCK_DRIVER and "driver" in self._claim.journal:
                self._begin_change()
                restore.give_to_stock(self._claim)
            self._pass_guard()
            self.namespaces.require(stock=True)
            self._hold = Hold(self.bdf)
            self._note_names()
        # Another port's namespaces are among them, and may have lower numbers.
        return next(disk for disk in self._hold.disks if disk.nsid == self.namespaces.tested.nsid)

    def let_go(self) -> None:
        hold, self._hold = self._hold, None
        if hold:
            hold.close()

    def write_cache_off(self) -> AbstractContextManager[write_cache.WriteCache]:
        return write_cache.turned_off(self.bdf, self._claim.journal)

    def renew_node(self) -> None:
        """Leave the drive with no driver, and a node that remembers nothing of earlier tests."""
        self._rules.require_removal()
        self._pool.forget()
        self.unbound().close()
        self.node.remove()
        self._open_with_usual_cap().close()

    def _may_renew(self) -> bool:
        return self._pool.suspect and self._rules.trusting and not module.is_ours()

    def _pool_is_stale(self) -> bool:
        return bool(
            self._may_renew() and self._info and self._pool.is_stale(self.node.minor, self._info)
        )

    def _check_pool(self) -> None:
        """Before a test binds by its own means. Only a bound drive shows its pool."""
        if self._may_renew():
            self.bound(fresh=True).close()

    def nodeless(self) -> None:
        """Leave the drive with the stock driver, idle, and without a node."""
        self._rules.require_removal()
        self._host.ensure_module()
        if module.nodes():  # a node made only to be removed would crash some modules for nothing
            self._require_own_node()
        self._to_stock()
        self.node.remove()
        self._pool.forget()

    def allow_raw_changes(self) -> None:
        """Allow the test to change the drive's state by its own means."""
        self._host.ensure_module()
        self._binding = None
        self._serialise(past_bind=True)
        if not (self._cleared and "driver" in self._claim.journal):
            self._take()
        self._rules.require_no_bystander(self.bdf)
        self._host.reserve_huge_pages(RING_HUGE_PAGES)
        self.node.expect_changes()

    def raw_bind(self) -> None:
        self.allow_raw_changes()
        with self._host.binding(None), Control() as control:
            control.bind(self.bdf)

    def raw_unbind(self) -> None:
        self.allow_raw_changes()
        with Control() as control:
            control.unbind(self.bdf)

    def raw_create(self) -> int:
        return self.node.create()

    def raw_remove(self, *, keep_inode: bool = True) -> None:
        self._rules.require_removal()
        self.allow_raw_changes()
        self.node.remove(keep_inode=keep_inode)
        self._pool.forget()

    @contextmanager
    def filesystem(self) -> Iterator[Path]:
        """The mountpoint of a new ext4 filesystem at the start of `disk`."""
        if self.bdf.driver() == STOCK_DRIVER:
            self._take(stock=True)
        path = self.disk
        disk = next(disk for disk in describe(self.bdf).namespaces if disk.path == path)
        try:
            yield filesystem.make(self.bdf, disk, self._claim.journal)
        finally:
            self._remove_filesystem()

    def _remove_filesystem(self) -> None:
        if "filesystem" in self._claim.journal:
            filesystem.unmount(self.bdf)
            if self.bdf.driver() is None:
                restore.give_to_stock(self._claim)
            filesystem.wipe(self.bdf, self._claim.journal)

    def _require_own_node(self) -> None:
        self._host.ensure_module()
        if not self.node.ours:
            raise RefusalError(
                self.bdf,
                f"someone else made or uses its node {self.node.path}, and a bind would change "
                "its queue cap. If it is abandoned, run "
                f"`tutti-qual recover --adopt-node {self.bdf}`.",
            )

    def _require_settable_depth(self, now: str | None, depth: int) -> None:
        if now is None:
            raise NotApplicableError("this snvme has no io_queue_depth parameter.")
        if LoadedModule(self._host, self._rules).serves_strangers():
            raise NotApplicableError(
                f"snvme may be serving others at io_queue_depth={now}, and is not given other "
                f"parameters. Unload it to test depth {depth}."
            )

    def _serialise(self, past_bind: bool = False) -> None:
        """A foreign module may bind any driverless drive, so one run moves its drive at a time."""
        if not module.is_ours():
            self._host.keep_binding_lock(past_bind=past_bind)

    def _begin_change(self) -> None:
        self.let_go()
        self.node.close_devices()
        self._binding = None
        self._serialise()

    def _pass_guard(self) -> None:
        self.namespaces = Namespaces(self.target, self._allowed)
        self.node.view.nsid = self.namespaces.tested.nsid

    def _take(self, *, stock: bool = False) -> None:
        """Run the guard, unless we have held the drive since it passed, and record the change."""
        self.let_go()
        entry, function = self._claim.journal.get("driver"), module.inode(self.bdf.sysfs)
        if entry and entry["function"] == function and self.bdf.driver() in (None, SNVME_DRIVER):
            return
        self._pass_guard()
        self.namespaces.require(stock=stock)
        self._cleared = True
        self._claim.note_taking(disks=self._note_names())

    def _note_names(self) -> int:
        drive = describe(self.bdf)
        self.names |= {disk.name for disk in drive.namespaces}
        self.names |= {drive.controller.name} if drive.controller else set()
        return len(drive.namespaces)

    def _to_stock(self) -> None:
        self._begin_change()
        if self.bdf.driver() != STOCK_DRIVER:
            self._take()
        restore.give_to_stock(self._claim)
        self._take()

    def _open_with_usual_cap(self) -> Device:
        device = self.open()
        device.set_kernel_ioq_cap(self.cap)
        return device

    def _bind(self, depth: int | None, cap: int) -> None:
        self._begin_change()
        self._host.reserve_huge_pages(RING_HUGE_PAGES)
        self._rules.require_no_bystander(self.bdf)
        if self.bdf.driver() == SNVME_DRIVER:
            self._take()
            restore.unbind(self._claim)
        elif self.bdf.driver() == STOCK_DRIVER:
            restore.give_to_stock(self._claim)  # a test may have handed it over a moment ago
        with self.open() as device, Control() as control, self._host.binding(depth):
            device.set_kernel_ioq_cap(cap)

            def guarded_bind() -> None:
                self._take()
                control.bind(self.bdf)

            restore.despite_probes(guarded_bind)
            self._info = device.wait_ready()
        self._host.end_bind()
        with suppress(DeadlineError):  # it fails the tests that use the disk, and no others
            self.node.view.disk()
        self._note_names()
        self._instance = self._current_instance()

    def _current_instance(self) -> tuple[int | None, int | None]:
        return module.inode(self.node.path), self.node.view.bind_id()

    def _intact(self) -> bool:
        """Whether the last clean bind still stands."""
        bound = self._binding is not None and self.bdf.driver() == SNVME_DRIVER
        return bound and self._instance == self._current_instance()

    def leaked_qids(self) -> list[str]:
        """Queue ids that a clean binding no longer hands out, each reported once."""
        opened, self._opened = self.node.opens != self._opened, self.node.opens
        # Tutti's module keeps its first pool for good, so a probe under another cap would spoil it.
        if not (opened and self._binding and self._binding[1] == self.cap and self._intact()):
            return []
        lost = self._pool.newly_lost(self.node.minor, self.info)
        return [f"queue ids {sorted(lost)}"] if lost else []

    def distrust(self) -> None:
        """Have the next test bind afresh."""
        self._binding = None

    def distrust_node(self) -> None:
        """After a failure: bind afresh, and see that the node has kept nothing of that test."""
        self.distrust()
        self._pool.suspect = True

    def settle(self) -> None:
        """Between two tests."""
        self._cleared = False
        self.node.close_devices()
        self.node.end_changes()
        self._remove_filesystem()
        if self.bdf.driver() is None and "driver" in self._claim.journal and not module.is_ours():
            restore.give_to_stock(self._claim)

    def check_health(self) -> None:
        """Once the drive has been put back."""
        self.health.check()
