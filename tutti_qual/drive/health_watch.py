"""A drive's logs before and after its tests, and the verdict on the difference."""

from collections.abc import Mapping

from tutti_native.errors import LIMIT_MISSED, SetupError
from tutti_native.nvme.identify import Controller as Identity
from tutti_native.nvme.logs import Abilities, SelfTestLog, Smart
from tutti_native.nvme.ocp import ExtendedHealth
from tutti_native.nvme.snapshot import Snapshot
from tutti_native.pci import Bdf
from tutti_qual.drive import self_test
from tutti_qual.drive.ageing import Ageing
from tutti_qual.drive.asking import snapshot_of
from tutti_qual.drive.health import Controller, MediaError
from tutti_qual.recorder import NEXT_PART, Recorder

RESULT = "health::unchanged_by_the_tests"
_COUNTERS = (Smart, ExtendedHealth)

Stages = Mapping[str, Mapping[str, bytes]]


def _identity(snapshot: Snapshot) -> tuple[str, str] | None:
    page = snapshot.get(Abilities)
    drive = Identity.parse(page.raw) if page else None
    return (drive.serial, drive.firmware) if drive else None


class HealthWatch:
    def __init__(self, bdf: Bdf, record: Recorder, earlier: Stages | None = None) -> None:
        """`earlier` has what other workers of this run kept of the drive `before` and `after`.

        Under `resumed` it has the drive as it was last judged before the run was cut short.
        """
        self.bdf, self._record = bdf, record
        self.provoked = False  # since the last check, a test may have sent bad commands
        self.failed = False
        kept = {stage: Snapshot.of_files(files) for stage, files in (earlier or {}).items()}
        self._first = kept.get("before")
        self._last = kept.get("after", self._first)
        self._resumed = None if self._first else kept.get("resumed")

    def look(self, stage: str = "") -> Snapshot:
        """With a stage, the pages are also kept for the vendor's archive."""
        snapshot = snapshot_of(self.bdf, self._last.absent if self._last else ())
        if stage:
            self._record.keep(self.bdf, stage, snapshot.files())
        return snapshot

    def start(self) -> Snapshot:
        if self._last is None:
            self._last = self.look("before")
        return self._last

    def prepare_for_writes(self, controller: Controller) -> None:
        """A bind resets the drive and a purge formats it. Either would abort a self-test."""
        if self._last and Smart not in self._last.pages:
            self._last = None
        before = self.start()
        if why := before.unread.get(Smart):
            raise SetupError(
                f"the health of {self.bdf} cannot be read, so it is not written to: {why}. "
                "Look at the kernel log."
            )
        if SelfTestLog in before.pages:
            self_test.await_idle(controller, self.bdf)

    def check(self) -> None:
        """Judge what has happened since the start or the last check. Lost data raises."""
        if self._last is None:
            return
        before, after = self._last, self.look("after")
        ageing = Ageing(before, after, self.provoked)
        resumed, self._resumed = self._resumed, None
        if resumed and _identity(resumed) == _identity(before):  # else its results are taken back
            meanwhile = Ageing(resumed, before, provoked=True)
            ageing.media += meanwhile.media
            ageing.problems += meanwhile.problems
        self._first = self._first or before
        # An allowance is for the whole run, however often the drive is looked at.
        first = Snapshot({type(x): x for x in self._first.pages.values() if type(x) in _COUNTERS})
        ageing.problems = ageing.problems or Ageing(first, after).problems
        # A page that could not be read this time is compared at the next.
        self._last = Snapshot(before.pages | after.pages, after.absent - before.pages.keys())
        self.provoked = False
        if ageing.remarks:
            self._record.note(f"{self.bdf}, during its tests: {'; '.join(ageing.remarks)}")
        self.failed |= bool(ageing.problems)
        if ageing.problems or Smart in before.pages:
            self._record.result(
                RESULT,
                "failed" if ageing.problems else "passed",
                NEXT_PART.join(f"{self.bdf}, during its tests: {x}" for x in ageing.problems),
                self.bdf,
                only_updates=not ageing.problems,
                subject="drive",
                category=LIMIT_MISSED if ageing.problems else "",
            )
        if ageing.media:
            raise MediaError(
                f"{self.bdf} lost data during its tests: {'; '.join(ageing.media)}. "
                "Replace the drive."
            )
