"""How a failed rung is told. tests/faults has a fault for each rung, in the VM."""

import signal
import threading

import pytest

from tutti_native.errors import DATA_CORRUPTION, DeadlineError, QualError, StuckError
from tutti_qual.host.doctor.finding import ok, problem, warning
from tutti_qual.suites.common.first_contact import RUNGS, RungError, climb

FINDINGS = [
    ("GPU driver", warning("its largest BAR has 256 MiB", "resize it", "0000:03:00.0 BAR")),
    ("ACS", problem("it redirects", "turn it off", "0000:02:00.0")),
    ("IOMMU", ok("passthrough")),
    ("huge pages", problem("there are none", "reserve some")),
]
ALL = ["prepare", *(rung.method for rung in RUNGS), "close"]


class Contact:
    def __init__(self, **troubles):
        self.troubles, self.calls, self.threads = troubles, [], set()

    def __getattr__(self, name):
        def step():
            self.calls.append(name)
            self.threads.add(threading.get_ident())
            if isinstance(trouble := self.troubles.get(name), Exception):
                raise trouble
            return trouble and trouble()

        return step


def test_one_thread_takes_every_step_in_order():
    contact = Contact()
    climb(contact, FINDINGS)
    assert (contact.calls, len(contact.threads)) == (ALL, 1)


def test_a_failure_names_its_rung_and_the_doctors_findings_worst_first():
    cause = QualError("nothing arrived")
    cause.category = DATA_CORRUPTION
    contact = Contact(drive_writes=cause)
    with pytest.raises(RungError, match=r"rung 2 of 7 .*: nothing arrived") as stopped:
        climb(contact, FINDINGS)
    assert str(stopped.value).splitlines()[2:] == [
        "The doctor saw: ACS 0000:02:00.0: problem: it redirects. Cure: turn it off.",
        "The doctor saw: GPU driver 0000:03:00.0 BAR: warning: its largest BAR has 256 MiB. "
        "Cure: resize it.",
        "The doctor found nothing wrong with: IOMMU.",
        "The doctor has no finding on: bare metal.",
        "The GPU still runs kernels.",
    ]
    assert stopped.value.category == DATA_CORRUPTION
    assert contact.calls == [*ALL[:3], "close", "check_gpu"]


@pytest.mark.parametrize("step", ["close", "check_gpu"])
def test_a_gpu_that_hangs_does_not_hide_the_rung(step):
    contact = Contact(gpu_reads=DeadlineError("no answer"), **{step: DeadlineError("still busy")})
    with pytest.raises(RungError, match=r"(?s)rung 5 .*no answer.*may need a reset.*still busy"):
        climb(contact, FINDINGS)


def test_a_failure_before_the_two_meet_blames_no_rung():
    contact = Contact(prepare=QualError("the drive lost a write"))
    with pytest.raises(QualError, match=r"^the drive lost a write$"):
        climb(contact, FINDINGS)
    assert contact.calls == ["prepare", "close"]


@pytest.mark.usefixtures("interruptible")
def test_an_interrupt_waits_for_the_step_and_gives_everything_back():
    contact = Contact(pin=lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        climb(contact, FINDINGS)
    assert contact.calls == ["prepare", "pin", "close"]


@pytest.mark.slow
def test_a_call_that_never_returns_is_given_up_at_its_rung():
    released = threading.Event()
    try:
        with pytest.raises(StuckError, match=r"(?s)rung 1 .*within 2 s.*largest BAR"):
            climb(Contact(pin=released.wait), FINDINGS, seconds=2)
    finally:
        released.set()
