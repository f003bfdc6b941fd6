"""One worker's hold on its host and its target, from the first test to the last."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress

from tutti_native.errors import QualError, SetupError
from tutti_native.pci import Bdf
from tutti_qual.drive import guard, leaks, module, rings
from tutti_qual.drive.borrowing import Borrowing
from tutti_qual.drive.budget import derive_cap, grant_of
from tutti_qual.drive.completions import CompletionProbe
from tutti_qual.drive.health_watch import HealthWatch
from tutti_qual.drive.host import SharedHost
from tutti_qual.drive.journal import Journal, recorded_drives
from tutti_qual.drive.loaded import LoadedModule
from tutti_qual.drive.node import recorded_nodes
from tutti_qual.drive.recover import sweep
from tutti_qual.drive.restore import Claim, is_stale, restore, uninterrupted
from tutti_qual.drive.target import RING_HUGE_PAGES, GuardedDrive, rules_of
from tutti_qual.errors import RestoreError
from tutti_qual.host.drives import describe
from tutti_qual.host.kernel_log import KernelLog, KernelLogError
from tutti_qual.recorder import Recorder
from tutti_qual.site import Site

_TURN_SECONDS = 900
_SECOND_TURN_SECONDS = 10  # whoever outlasted one wait is likely stuck
_BORROWED_HUGE_PAGES = 2  # for each drive: a group's rings need one of their own


class DriveSession:
    """Making one takes the target's lock and changes nothing."""

    def __init__(self, site: Site, record: Recorder) -> None:
        if site.target is None:
            raise SetupError("this test needs a drive. Name one with --tgt BDF, or add --vm.")
        guard.require_identity(site.target, certain=False)
        guard.require_root()
        self.site, self.target, self._record = site, site.target, record
        self._rules, self._purpose = rules_of(site), f"run {site.run_id or os.getpid()}"
        with ExitStack() as stack:
            self.log = stack.enter_context(KernelLog())
            self.claim = Claim(self.target.bdf, self._rules, self._purpose)
            stack.callback(self.claim.close)
            self.host = SharedHost(site.host.module)
            stack.pop_all()
        self.module = LoadedModule(self.host, self._rules)
        self.completions = CompletionProbe(site.shadow_doorbells_hidden)
        earlier = site.earlier_logs.get(str(self.target.bdf))
        self.health = HealthWatch(self.target.bdf, record, earlier)
        self._drive: GuardedDrive | None = None
        self._borrowing = Borrowing(site, self.host, record, self._purpose)
        self._failures: dict[str, QualError] = {}
        self._patience = _TURN_SECONDS + site.soak_seconds
        self._recovered = self._described = self._stock = self.finished = False
        self._small_rings: bool | None = None
        self._counts: dict[str, int] = {}
        self._nodes: set[int] = set()
        self._names: set[str] = set()

    @property
    def drive(self) -> GuardedDrive:
        if self._drive is None:
            raise QualError("only a test marked destructive may have the guarded drive")
        return self._drive

    def await_turn(self, *, alone: bool) -> None:
        """Take the host lock for a test, first making way for a worker that needs it alone."""
        lock = self.host.lock
        if lock.entered and (not lock.claim_next_turn() if alone else lock.wanted_by_others()):
            self._put_back_own()
            lock.release()
        if not lock.entered:
            self._recovered = False  # another worker may borrow the drive, and die
        try:
            lock.enter(alone=alone, timeout=self._patience)
        except SetupError:
            self._patience = _SECOND_TURN_SECONDS
            raise

    def begin(
        self,
        *,
        destructive: bool,
        module_wide: bool = False,
        stock: bool = False,
        lasting: bool = False,
    ) -> None:
        """Before a test. The guard comes before anything that would change the host."""
        self._stock, self.host.usual_depth = stock, None
        if destructive:
            guard.require_permission(self.target, self.site.allow_destructive or self.site.in_vm)
        self._step(self._recover)
        if destructive:
            self._step(self._admit)
            self._step(self._hold if stock else self._admit_to_snvme)
        self.health.start()
        if not stock:
            self._step(self._load_module)
            self._rules.require_place(self.target.bdf, [x.bdf for x in self.site.host.targets])
        if module_wide:
            self.module.require_alone()
            self._require_no_stuck_drive()
        if destructive and not (stock or self.module.ours or self.module.serves_strangers()):
            self._fit_rings(lasting)
        self._counts, self._nodes = leaks.counts(self._scope()), set(module.nodes())

    def _step(self, step: Callable[[], None]) -> None:
        """A step that has failed once repeats its cause, and is not tried again."""
        if step.__name__ in self._failures:
            raise self._failures[step.__name__].with_traceback(None)
        try:
            step()
        except QualError as error:
            self._failures[step.__name__] = error
            raise

    def _recover(self) -> None:
        if self._recovered:
            return
        self.claim.journal.reload()

        def say(line: str) -> None:
            self._record.note(f"after a run that was killed: {line}")

        with uninterrupted():
            if is_stale(self.claim.journal):
                for line in self.claim.forget_superseded() + restore(self.claim, self.host):
                    say(line)
            others = [bdf for bdf in recorded_drives() if bdf != self.target.bdf]
            for problem in sweep(others, self.host, say):
                say(problem)
        self._recovered = True
        self._describe(self.target.bdf)

    def _describe(self, bdf: Bdf) -> None:
        drive = describe(bdf)
        self._record.describe("kernel", os.uname().release)
        for fact in ("model", "serial", "firmware"):
            self._record.describe(f"{bdf} {fact}", getattr(drive, fact) or "unknown")

    def _admit(self) -> None:
        if self._drive is None:
            self._drive = GuardedDrive(self.target, self.claim, self.host, self.site, self.health)

    def _hold(self) -> None:
        self.drive.hold()
        self.host.end_bind()

    def _require_no_stuck_drive(self) -> None:
        for bdf in self.site.unfit:
            if is_stale(Journal(bdf)):
                raise SetupError(
                    f"this test needs snvme alone, and {bdf} could not be put back. "
                    f"Run `tutti-qual recover {bdf}`, or reboot the host."
                )

    def _admit_to_snvme(self) -> None:
        self.drive.namespaces.require(stock=False)
        self.drive.let_go()

    def _load_module(self) -> None:
        self.host.ensure_module()
        if not self._described:
            self._described = True
            self._record.describe("module", self.module)

    def _fit_rings(self, lasting: bool) -> None:
        """Where longer rings cannot work, which one test reports, the rest use one-page ones."""
        if self._small_rings is None:
            self.reserve_huge_pages(0)
            depth = int(self.module.parameter("io_queue_depth") or 0)
            self._small_rings = depth > rings.ONE_PAGE_DEPTH and rings.are_scattered(
                self.drive.node
            )
            if self._small_rings:
                self._record.note(
                    f"behind the IOMMU, this snvme scatters a ring of several pages on the bus, so "
                    f"{self.target.bdf} was tested at io_queue_depth={rings.ONE_PAGE_DEPTH}"
                )
        if self._small_rings and lasting:  # a parameter would keep others from binding for hours
            self.host.usual_depth = rings.ONE_PAGE_DEPTH
        elif self._small_rings:
            self.host.set_parameter("io_queue_depth", rings.ONE_PAGE_DEPTH)

    def queue_cap(self) -> int:
        return self._drive.cap if self._drive else derive_cap(grant_of(self.target.bdf), self.site)

    def reserve_huge_pages(self, count: int) -> None:
        self.host.reserve_huge_pages(count + RING_HUGE_PAGES)

    def borrow(self, count: int, at_least: int) -> list[GuardedDrive]:
        """This target and other scratch targets of the run, for a test that has the host alone."""
        self._borrowing.take(count, at_least, stock=self._stock, provoked=self.health.provoked)
        if not self._stock:
            self.reserve_huge_pages(_BORROWED_HUGE_PAGES * len(self._borrowing.drives))
        return [self.drive, *self._borrowing.drives][:count]

    def end(self, *, passed: bool) -> None:
        """After a test: tidy up, and if it passed, give the leak verdict."""
        with uninterrupted(), ExitStack() as steps:  # last to first, whichever of them fail
            steps.callback(self.host.release_binding_lock)
            steps.callback(self.module.put_back)
            before_reload = steps.enter_context(ExitStack())
            steps.callback(self._borrowing.give_back, self._put_back)
            for drive in self._drives():
                steps.callback(drive.settle)
                drive.node.close_devices()
            self.claim.node.close_devices()
            found, sound = [], False
            try:
                found = self._leaks() if passed else []
                sound = passed and not found
            finally:
                if self._drive and not sound:
                    self._drive.distrust_node()
                if not sound and self._module_keeps_leftovers():
                    before_reload.callback(self._unload_leftovers)
        if found:
            raise leaks.LeakError(f"the test left behind on {self.target.bdf}: {'; '.join(found)}")

    def _module_keeps_leftovers(self) -> bool:
        """Whether a failed test left pins or references that only an unload can release."""
        may_unload = self.host.lock.alone and self._rules.trusting and not self.module.ours
        if not may_unload or not module.is_loaded() or self.module.serves_strangers():
            return False
        return bool(leaks.grown(self._counts, self._scope(), patience=0.2))

    def _unload_leftovers(self) -> None:
        self._put_back_own()
        with suppress(BlockingIOError):  # a reference has leaked, and later tests count from here
            self.module.unload(patience=1)

    def _drives(self) -> list[GuardedDrive]:
        return [drive for drive in (self._drive, *self._borrowing.drives) if drive]

    def addresses(self) -> list[Bdf]:
        """The target, and the drives that this test has borrowed so far."""
        return [self.target.bdf, *(drive.bdf for drive in self._borrowing.drives)]

    def _scope(self) -> leaks.Scope:
        alone = self.host.lock.alone or not self.host.has_company()
        if not alone or self.module.serves_strangers():
            return leaks.Scope()
        # On a real host, other programs pin pages and may use a huge page pool that they made.
        in_vm = self.site.in_vm
        return leaks.Scope(True, self._rules.tidy, in_vm or self.host.owns_huge_pool, in_vm)

    def _leaks(self) -> list[str]:
        scope = self._scope()
        found = leaks.grown(self._counts, scope)
        if scope.nodes and module.nodes().keys() - self._nodes:
            for drive in self._drives():
                drive.node.recorded_minor()  # learns a node that the test made by its own means
            ours = self._nodes | recorded_nodes().keys()
            found += [f"/dev/ssnvme{n}" for key, n in module.nodes().items() if key not in ours]
        for drive in self._drives():
            found += drive.leaked_qids()
        return found

    def _put_back(self, claim: Claim, drive: GuardedDrive | None) -> None:
        with uninterrupted():
            if drive:
                drive.let_go()
            try:
                self._report(lambda: restore(claim, self.host))
            except (QualError, OSError) as error:
                raise RestoreError(
                    f"{claim.bdf} was not put back: {error}\n"
                    f"Clear the cause, then run `tutti-qual recover {claim.bdf}`."
                ) from error
            if drive:
                self._names |= drive.names
                drive.distrust()
            (drive.health if drive else self.health).check()

    def _put_back_own(self) -> None:
        # Without the host lock, or before its recovery, this worker does not own the journal.
        if self._recovered and self.host.lock.entered:
            self._put_back(self.claim, self._drive)

    def _report(self, action: Callable[[], list[str]]) -> None:
        for line in action():
            if line.startswith("left ") and not self.site.in_vm:  # nothing outlasts a guest
                self._record.note(line)

    def judge_log(self) -> None:
        """The kernel-log and taint verdict on the test that has just been torn down."""
        only_ours = self._described and not self.module.managed
        try:
            self.log.judge(self._kernel_names, only_ours=only_ours)
        except KernelLogError as error:
            # The test's waiver may be for something else, and this host has data to lose.
            error.waivable &= not error.crashed or self.site.in_vm or self.site.host.disposable
            raise

    def _kernel_names(self) -> set[str]:
        addresses = {self.target.bdf}
        if self.site.in_vm or self.host.lock.alone:
            addresses |= {target.bdf for target in self.site.host.targets}
        names = self._names | (self._drive.names if self._drive else set())
        for bdf in addresses:
            drive = describe(bdf)
            names |= {str(bdf), *(disk.name for disk in drive.namespaces)}
            names |= {drive.controller.name} if drive.controller else set()
        return names

    def next_test(self) -> None:
        self.log.restart()
        self._names.clear()
        if not self.finished:
            self.host.lock.share_again()

    def finish(self) -> None:
        """Put everything back. The log stays open for the last verdict."""
        if self.finished:
            return
        self.finished = True
        with uninterrupted(), ExitStack() as steps:
            steps.callback(self.claim.close)
            steps.callback(self._report, self.host.leave)
            steps.callback(self._put_back_own)
            steps.callback(self._borrowing.give_back, self._put_back)
