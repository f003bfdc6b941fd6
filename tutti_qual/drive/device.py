"""An open file of a target's node, which finds the disk through sysfs and not by its name."""

import math
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from tutti_native.pci import Bdf
from tutti_native.snvme import Device, DeviceInfo
from tutti_native.snvme.formats import require_after_bind
from tutti_native.waiting import RepeatedWait
from tutti_qual.host.drives import SNVME_DRIVER, describe, entries

DISK_SECONDS = 60


class DriveView:
    """What all the open files of one drive have learnt about it."""

    def __init__(self, bdf: Bdf) -> None:
        self.bdf = bdf
        self.nsid = 1  # of the namespace that tests use
        self._plain_under: int | None = None  # the bind that its format was last checked under
        self.start_up = RepeatedWait()
        self.completion_limit = math.inf
        self._disk_wait = RepeatedWait()
        self._disk: tuple[str, int | None] = "", None  # and the bind that it was found under

    def bind_id(self) -> int | None:
        """Tells one bind from the next, each of which makes the link to the driver anew."""
        with suppress(FileNotFoundError):
            return (self.bdf.sysfs / "driver").lstat().st_ino
        return None

    def require_plain_format(self) -> None:
        if (bind := self.bind_id()) != self._plain_under:
            require_after_bind(self.bdf, describe(self.bdf).controller_node or Path())
            self._plain_under = bind

    def disk(self) -> str:
        """The path of that namespace's disk.

        A module may name a hidden multipath path, which has no node, or even another drive's disk.
        """
        bind = self.bind_id()
        if self._disk[1] != bind or not os.path.exists(self._disk[0]):
            what = f"a disk for namespace {self.nsid} of {self.bdf} to appear in sysfs and /dev"
            self._disk = self._disk_wait.until(self._find_disk, DISK_SECONDS, what), bind
        return self._disk[0]

    def _find_disk(self) -> str | None:
        drive = describe(self.bdf)
        disks = [x for x in drive.namespaces if x.nsid in (self.nsid, None) and x.size_bytes]
        # A head that was open across an unbind lives on, with no path. Path XcYnZ leads to XnZ.
        children = entries(drive.controller) if len(disks) > 1 and drive.controller else []
        served = {re.sub(r"c\d+n", "n", child.name) for child in children}
        disks = [disk for disk in disks if disk.name in served] or disks
        return next((str(disk.path) for disk in disks if disk.path.exists()), None)


class TargetInfo(DeviceInfo):
    """`disk_name` is still what the module said."""

    view: DriveView

    @cached_property
    def disk(self) -> str:
        return self.view.disk()


class TargetDevice(Device):
    def __init__(self, index: int, view: DriveView) -> None:
        super().__init__(index)
        self._view, self.completion_limit = view, view.completion_limit

    def info(self) -> DeviceInfo:
        info = TargetInfo(*super().info())
        info.view = self._view
        return info

    def require_plain_format(self, info: DeviceInfo) -> None:
        self._view.require_plain_format()

    def _await(
        self, probe: Callable[[], DeviceInfo | None], timeout: float, what: str
    ) -> DeviceInfo:
        return self._view.start_up.until(probe, timeout, what)

    def _is_bound(self, info: DeviceInfo) -> bool:
        return self._view.bdf.driver() == SNVME_DRIVER
