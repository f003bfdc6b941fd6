"""Runs pairs of trials in guests: a test without its fault, then at once with it."""

import json
import pickle
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import groupby

from tests.faults.catalogue import HEALTHY_DRIVES, Fault
from tests.faults.guest import NO_FAULT, TEST_SECONDS, Trial
from tutti_native.errors import SetupError
from tutti_qual.inventory.model import Host, Module
from tutti_qual.reports.defects import catalogue, explain
from tutti_qual.site import Site
from tutti_qual.vm.guest import Guest
from tutti_qual.vm.hardware import slots
from tutti_qual.vm.launch import Launcher

_SILENCE_SECONDS = 2 * TEST_SECONDS
_IO_TIMEOUT = "10"  # how long the stalled drive holds a run up
_GUEST_MAIN = "from tests.faults.guest import main; main()"


@dataclass(frozen=True)
class Result:
    outcome: str
    reason: str = ""
    seconds: float = 0


@dataclass(frozen=True)
class Pair:
    fault: Fault
    test: str
    control: Result | None = None
    seeded: Result | None = None

    @property
    def verdict(self) -> str:
        """`caught`, `missed`, or why the pair shows neither."""
        if not self.control or self.control.outcome != "passed":
            return f"{self.control.outcome if self.control else 'not_run'} without the fault"
        outcome = self.seeded.outcome if self.seeded else "not_run"
        if self.seeded and outcome == "failed" and self._is_misnamed(self.seeded.reason):
            return "misnamed"
        return {"failed": "caught", "passed": "missed"}.get(outcome, f"{outcome} with the fault")

    def _is_misnamed(self, reason: str) -> bool:
        """A run would not report this known defect under its name, or gives another cause."""
        if self.test in self.fault.tests and not all(x in reason for x in self.fault.says):
            return True
        own = [defect for defect in catalogue() if defect.name == self.fault.name]
        expected = own and self.test in self.fault.tests
        return bool(expected) and own[0] not in explain(self.test, reason)[0]

    @property
    def reason(self) -> str:
        last = self.seeded or self.control
        return last.reason.strip().partition("\n")[0] if last else ""


Boot = Callable[[Sequence[Pair]], Generator[Result, None, None]]


def run_pairs(pairs: Sequence[Pair], boot: Boot) -> Iterator[Pair]:
    """Yield each pair with its results. `boot` gives a guest's results, two for each pair.

    Faults damage a guest's memory. So a control that does not pass, or a trial that ends in some
    other way than its defect does, gets a fresh guest. A trial that passes gets no second chance.
    """
    pending = list(pairs)
    while pending:
        with closing(boot(tuple(pending))) as results:
            yield from _one_guest(pending, results)


def _one_guest(pending: list[Pair], results: Iterator[Result]) -> Iterator[Pair]:
    """Always settles the first pair, so that every boot makes progress."""
    fresh = True
    while pending:
        control = next(results, None)
        sound = control is not None and control.outcome in ("passed", "skipped")
        seeded = next(results, None) if sound else None
        pair = replace(pending[0], control=control, seeded=seeded)
        doubtful = not seeded or seeded.outcome == "not_run" or pair.verdict == "misnamed"
        if doubtful and not fresh:
            print(f"again   {pair.fault.name}: {pair.verdict}: {pair.reason[:200]}", flush=True)
            return
        del pending[0]
        yield pair
        if doubtful:
            return
        fresh = False


def results_of(launcher: Launcher, pairs: Sequence[Pair]) -> Generator[Result, None, None]:
    """Boot a guest. If it dies or hangs during a trial, that trial fails and is the last."""
    with closing(launcher.boot([sys.executable, "-c", _GUEST_MAIN], keep_errors=True)) as guest:
        guest.stdin.sendall(pickle.dumps(_sessions(launcher, pairs)))
        guest.stdout.settimeout(_SILENCE_SECONDS)
        begun = heard = False
        with suppress(TimeoutError, ConnectionError), guest.stdout.makefile() as lines:
            for line in lines:
                event, heard = json.loads(line), True
                begun = "begun" in event
                if not begun:
                    yield Result(**event)
        if not heard:
            raise SetupError(f"the guest ran no test:\n{guest.errors()}\n{guest.console()[-2000:]}")
        if begun:
            yield _death(guest)


def _death(guest: Guest) -> Result:
    if guest.running() and guest.status() is None and "Kernel panic" not in guest.console():
        return Result("failed", "the guest hung")
    if "Kernel panic" in guest.console():
        return Result("failed", "the guest's kernel crashed")
    return Result("not_run", f"the guest ended: {guest.errors()[-500:]}")


def _sessions(launcher: Launcher, pairs: Sequence[Pair]) -> list[tuple[Site, list[Trial]]]:
    """One pytest session for each run of trials on the same drive."""
    targets = [slot.target for slot in slots(launcher.vm)]
    steps: list[tuple[int, Trial]] = []
    for pair in pairs:
        fault = pair.fault
        steps.append((0 if fault.in_drive else fault.drive, Trial(pair.test)))
        steps.append((fault.drive, Trial(pair.test, NO_FAULT if fault.in_drive else fault.name)))
    module = Module(launcher.module_dir, {"io_timeout": _IO_TIMEOUT})
    host = Host("vm", vm=launcher.vm, module=module, targets=tuple(targets[:HEALTHY_DRIVES]))
    return [
        (Site(host, targets[drive], in_vm=True), [trial for _, trial in group])
        for drive, group in groupby(steps, key=lambda step: step[0])
    ]
