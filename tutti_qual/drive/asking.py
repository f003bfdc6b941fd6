"""Asking a drive that may have stopped answering, without stopping with it."""

import copy
import threading
from collections.abc import Callable, Collection
from contextlib import suppress

from tutti_native.errors import DeadlineError
from tutti_native.nvme.admin import Controller
from tutti_native.nvme.logs import Page
from tutti_native.nvme.snapshot import Snapshot
from tutti_native.pci import Bdf
from tutti_native.waiting import wait_until
from tutti_qual.host.drives import attribute, describe

ANSWER_SECONDS = 30
_RESET_SECONDS = 20
_PASSING_STATES = ("new", "resetting", "connecting")


def finishes(action: Callable[[], object], seconds: float) -> bool:
    """An action that overruns is left behind. A short command timeout would reset the drive."""
    raised: list[Exception] = []

    def run() -> None:
        try:
            action()
        except Exception as error:
            raised.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(seconds)
    if raised:
        raise raised[0]
    return not thread.is_alive()


def snapshot_of(bdf: Bdf, absent: Collection[type[Page]] = ()) -> Snapshot:
    """Through whichever driver has the drive."""
    drive = describe(bdf)
    if drive.controller_node is None:
        gone = not bdf.sysfs.exists()
        why = "it is not on the bus" if gone else f"its driver is {drive.driver or 'none'}"
        return Snapshot(absent=set(absent), trouble=f"the drive cannot be asked: {why}")
    state = f"{drive.controller}/state"
    with suppress(DeadlineError):
        wait_until(lambda: attribute(state) not in _PASSING_STATES, _RESET_SECONDS, "a reset")
    if (now := attribute(state)) not in ("live", None):
        return Snapshot(absent=set(absent), trouble=f"the drive's controller is {now}")
    return read_in_time(Controller(drive.controller_node, timeout_ms=0), absent)


def read_in_time(controller: Controller, absent: Collection[type[Page]] = ()) -> Snapshot:
    snapshot = Snapshot()
    if finishes(lambda: snapshot.read(controller, absent), ANSWER_SECONDS):
        return snapshot
    so_far = Snapshot(**{name: copy.copy(part) for name, part in vars(snapshot).items()})
    so_far.trouble = f"the drive did not answer within {ANSWER_SECONDS:g} s"
    return so_far
