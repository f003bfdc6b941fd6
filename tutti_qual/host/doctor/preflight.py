"""Puts the doctor's findings into a report, and makes results of those that bear on the run."""

import dataclasses
from collections.abc import Collection, Sequence
from contextlib import suppress

from tutti_native.errors import SetupError
from tutti_qual.host.activity import Activity, FindGpu
from tutti_qual.host.doctor.bearing import Use, about, result_id
from tutti_qual.host.doctor.checks import CHECKS, examine, lab_checks, title
from tutti_qual.host.doctor.finding import Finding, Scope, Status, ok, problem
from tutti_qual.host.doctor.traits import read_traits
from tutti_qual.host.links import chain_of
from tutti_qual.recorder import NEXT_PART, Recorder
from tutti_qual.site import Site

CLAIM = "setup-sound"
# A run begins by undoing what a killed one left, so these are looked at again after that.
_RECOVERABLE = ("drive", "module current")


def _scope(site: Site) -> Scope:
    host = dataclasses.replace(site.host, targets=(site.target,)) if site.target else site.host
    return Scope(host, site.kernel_ioq_cap)


def record_findings(site: Site, record: Recorder) -> list[tuple[str, Finding]]:
    """Every finding becomes an environment fact, and each problem a note too."""
    # An emulated CPU takes seconds to list the kernel's symbols, and the GPU there is our own.
    findings = examine(_scope(site), ("peer memory",) if site.in_vm else ())
    for name, finding in findings:
        key = f"doctor: {title(name, finding)}"
        record.describe(key, finding)
        if finding.status is Status.PROBLEM:
            record.note(f"{key}: {finding}")
    return findings


class Preflight:
    def __init__(self, site: Site, record: Recorder, find_gpu: FindGpu) -> None:
        self._recorder, self._find_gpu = record, find_gpu
        self.findings = record_findings(site, record)
        self._scope = _scope(site)
        for key, value in read_traits(
            self._scope, site.target.bdf if site.target else None
        ).items():
            record.describe(key, value)
        self._judged: set[tuple[Activity, bool]] = set()
        self._looked_again = self._in_full = False

    def judge(self, activity: Activity, refused: bool = False) -> None:
        """Record a result for each check that bears on what a test is about to do.

        A test that the guard has `refused` does nothing, so only the state of its drive counts.
        """
        if (activity, refused) in self._judged:
            return
        self._judged.add((activity, refused))
        self._in_full = activity.in_full
        of_host = (*Use.HOST.value, *lab_checks())
        if activity.drive:
            module = Use.MODULE.value if activity.in_full or not activity.stock else ()
            self._judge_drive(("drive",) if refused else (*Use.DRIVE.value, *module, *of_host))
        if activity.gpu is not None and not refused:
            for check in () if activity.drive else of_host:
                self._record(result_id(check, activity.gpu), self._of(check))
            self._judge_gpu(activity, activity.gpu)

    def _judge_drive(self, checks: Collection[str]) -> None:
        if not self._scope.drives:  # that leaves the run incomplete, unless `expect` fails it
            for target in self._scope.host.targets:
                for check in Use.HOST.value:
                    self._record(result_id(check), self._of(check), target.bdf)
            return
        self._look_again()
        (drive,) = self._scope.drives
        path = {str(function) for function in chain_of(drive)}
        for check in checks:
            if check != "PCIe link" or not drive.is_emulated:
                self._record(result_id(check), about(self._of(check), path), drive)

    def _look_again(self) -> None:
        bad = {name for name, each in self.findings if each.status is not Status.OK}
        if (again := bad.intersection(_RECOVERABLE)) and not self._looked_again:
            kept = [(name, each) for name, each in self.findings if name not in again]
            self.findings[:] = kept + examine(self._scope, {*CHECKS, *lab_checks()} - again)
        self._looked_again = True

    def _judge_gpu(self, activity: Activity, index: int) -> None:
        place = self._find_gpu(index)
        if not place or place.profile == "host":
            return
        runtime = ok(f"the {place.profile} runtime sees it")
        if place.trouble:
            runtime = problem(place.trouble, 'repair that, or leave the GPU out with -m "not gpu"')
        self._record(result_id("GPU runtime", index), [runtime])
        if (activity.gds or activity.in_full) and self._scope.host.gds_dir:
            for check in Use.GDS.value:
                self._record(result_id(check, index), self._of(check))
        with suppress(SetupError):  # a sandbox may have no sysfs
            self._judge_gpu_path(index, place.address, activity.drive and not activity.stock)

    def _judge_gpu_path(self, index: int, address: str | None, with_drive: bool) -> None:
        scope, gpus = self._scope, self._scope.fabric.gpus
        path = {str(each) for gpu in gpus if address in (None, str(gpu)) for each in chain_of(gpu)}
        if not path:
            return
        for check in Use.GPU.value:
            # The runtime passes over a GPU that has died, and only a list of GPUs would miss it.
            wider = {*map(str, gpus)} if check == "GPU driver" and not scope.host.gpus else path
            self._record(result_id(check, index), about(self._of(check), wider))
        for drive in scope.drives if with_drive else ():
            for check in Use.PEER.value:
                found = about(self._of(check), path | {*map(str, chain_of(drive))})
                self._record(result_id(check, index), found, drive)

    def _of(self, check: str) -> list[Finding]:
        return [finding for name, finding in self.findings if name == check]

    def _record(self, name: str, found: Sequence[Finding], target: object = None) -> None:
        problems = [each for each in found if each.status is Status.PROBLEM]
        unread = all(each.status is Status.UNKNOWN for each in found)
        outcome = "failed" if problems else "skipped" if found and unread else "passed"
        lines = [f"{each.subject} {each}".strip() for each in problems or found]
        reason = (NEXT_PART if problems else "\n").join(lines)  # each needs its own waiver
        # Any other run lists only its own tests, and what is wrong.
        is_news = bool(problems or (self._in_full and found))
        self._recorder.result(name, outcome, reason, target, [CLAIM], only_updates=not is_news)
