"""Turning a drive's volatile write cache off, and seeing that it comes back."""

from collections.abc import Iterator
from contextlib import contextmanager

from tutti_native.nvme.status import NvmeError
from tutti_native.pci import Bdf
from tutti_qual.drive.health import Controller
from tutti_qual.drive.journal import Journal
from tutti_qual.errors import RestoreError
from tutti_qual.host.drives import describe

KEY = "write_cache"
_SET_FEATURES, _GET_FEATURES = 0x09, 0x0A
_VWC, _FEATURE = 525, 0x06


class WriteCache(Controller):
    def is_on(self) -> bool:
        present = self._identify()[_VWC] & 1
        return bool(present and self._ask(_GET_FEATURES, _FEATURE)[0] & 1)

    def turn(self, *, on: bool) -> None:
        """The setting is not saved, so a reset undoes it too."""
        self._ask(_SET_FEATURES, _FEATURE, cdw11=int(on))


@contextmanager
def turned_off(bdf: Bdf, journal: Journal) -> Iterator[WriteCache]:
    """Under the driver that has the drive now. A drive may refuse, so ask `is_on` afterwards."""
    drive = describe(bdf)
    assert drive.controller_node
    cache = WriteCache(drive.controller_node)
    try:
        if cache.is_on():
            journal.note(KEY, {"serial": cache.identity().serial})
            try:
                cache.turn(on=False)
            except NvmeError:
                journal.drop(KEY)
        yield cache
    finally:
        put_back(bdf, journal)


def put_back(bdf: Bdf, journal: Journal) -> list[str]:
    node = describe(bdf).controller_node
    if KEY not in journal or node is None:
        return []  # the record stays until there is a controller to ask
    cache = WriteCache(node)
    try:
        if same := cache.identity().serial == journal.get(KEY)["serial"]:
            cache.turn(on=True)
    except (NvmeError, OSError) as error:
        raise RestoreError(
            f"the write cache of {bdf} is still off: {error}. Run `tutti-qual recover {bdf}`."
        ) from None
    journal.drop(KEY)
    return [f"turned the write cache of {bdf} back on"] * same
