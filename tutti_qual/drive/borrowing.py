"""The run's other scratch targets, lent through the guard to a test that has the host alone."""

from collections.abc import Callable
from contextlib import ExitStack

from tutti_native.errors import SetupError
from tutti_native.pci import Bdf
from tutti_qual.drive.health_watch import HealthWatch
from tutti_qual.drive.host import SharedHost
from tutti_qual.drive.restore import Claim, is_stale, restore
from tutti_qual.drive.target import GuardedDrive, rules_of
from tutti_qual.errors import NotApplicableError
from tutti_qual.inventory.model import Target
from tutti_qual.recorder import Recorder
from tutti_qual.site import Site


class Borrowing:
    def __init__(self, site: Site, host: SharedHost, record: Recorder, purpose: str) -> None:
        self._site, self._host, self._record, self._purpose = site, host, record, purpose
        self._rules = rules_of(site)
        self._watches: dict[Bdf, HealthWatch] = {}
        self._taken: list[tuple[Claim, GuardedDrive]] = []

    @property
    def drives(self) -> list[GuardedDrive]:
        return [drive for _, drive in self._taken]

    def take(self, count: int, at_least: int, *, stock: bool, provoked: bool) -> None:
        """The numbers include the worker's own target. `provoked` is as in HealthWatch."""
        assert self._host.lock.alone
        site, own = self._site, self._site.target and self._site.target.bdf
        others = [each for each in site.host.targets if each.scratch and each.bdf != own]
        for target in [each for each in others if each.bdf in site.unfit]:
            others.remove(target)
            self._record.note(f"tests of several drives left out {target.bdf}, after its trouble")
        if len(others) + 1 < at_least:
            raise NotApplicableError(
                f"this test needs {at_least} scratch targets, and the run has {len(others) + 1}."
            )
        refusals = []
        for target in others:
            if len(self._taken) + 1 >= count:
                break
            try:
                if all(drive.bdf != target.bdf for drive in self.drives):
                    self._take_one(target, stock, provoked)
            except SetupError as error:
                refusals.append(error)
                self._record.note(f"tests of several drives left out {target.bdf}: {error}")
        if len(self._taken) + 1 < at_least:
            raise refusals[0]

    def _take_one(self, target: Target, stock: bool, provoked: bool) -> None:
        site, bdf = self._site, target.bdf
        if not stock:
            self._rules.require_place(bdf, [each.bdf for each in site.host.targets])
        claim = Claim(bdf, self._rules, self._purpose, borrow=True)
        try:
            if is_stale(claim.journal):
                claim.forget_superseded()
                restore(claim, self._host)
            fresh = HealthWatch(bdf, self._record, site.earlier_logs.get(str(bdf)))
            health = self._watches.setdefault(bdf, fresh)
            health.provoked = provoked
            drive = GuardedDrive(target, claim, self._host, site, health)
            drive.namespaces.require(stock=stock)
            self._taken.append((claim, drive))
        except BaseException:
            claim.close()
            raise

    def give_back(self, put_back: Callable[[Claim, GuardedDrive], None]) -> None:
        taken, self._taken = self._taken, []
        with ExitStack() as steps:
            for claim, drive in taken:
                steps.callback(claim.close)
                steps.callback(put_back, claim, drive)
