"""`tutti-qual recover`: cleaning up after runs that were killed."""

from collections.abc import Callable, Iterable

from tutti_native.errors import QualError
from tutti_native.pci import Bdf
from tutti_qual.drive import guard
from tutti_qual.drive.host import SharedHost
from tutti_qual.drive.journal import Journal, recorded_drives
from tutti_qual.drive.node import Rules
from tutti_qual.drive.restore import (
    RECOVERING,
    Claim,
    DriveBusyError,
    is_stale,
    restore,
    take_over,
    uninterrupted,
)

_TURN_SECONDS = 600
Say = Callable[[str], None]


def _recover_one(bdf: Bdf, host: SharedHost, *, recorded: bool, adopt_node: bool) -> list[str]:
    claim = Claim(bdf, Rules(), RECOVERING)
    try:
        said = claim.forget_superseded()
        if not recorded and "driver" not in claim.journal:
            said = take_over(claim, adopt_node=adopt_node)
        return said + restore(claim, host)
    finally:
        claim.close()


def sweep(drives: Iterable[Bdf], host: SharedHost, say: Say) -> list[str]:
    """Put back those of `drives` that dead runs left changed, and return what went wrong."""
    problems = []
    for bdf in drives:
        try:
            if is_stale(Journal(bdf)):
                for line in _recover_one(bdf, host, recorded=True, adopt_node=False):
                    say(line)
        except DriveBusyError:
            continue  # its run is alive
        except (QualError, OSError) as error:
            problems.append(str(error))
    return problems


def recover(bdf: Bdf | None, say: Say, *, recorded: bool = False, adopt_node: bool = False) -> None:
    """Put back `bdf`, or every drive on record, and then the host if no run is using it.

    With `recorded`, a drive that no journal lists is left as it is.
    """
    guard.require_root()
    host = SharedHost()
    try:
        host.lock.enter(alone=False, timeout=_TURN_SECONDS)
        with uninterrupted():
            drives = recorded_drives()
            if bdf:
                # The dead worker may have borrowed other drives for its last test.
                writer = Journal(bdf).writer
                drives = [x for x in drives if x != bdf and Journal(x).writer == writer]
                for line in _recover_one(bdf, host, recorded=recorded, adopt_node=adopt_node):
                    say(line)
            if problems := sweep(drives, host, say):
                raise QualError("\n".join(problems))
    finally:
        with uninterrupted():
            for line in host.leave():
                say(line)
