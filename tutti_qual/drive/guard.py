"""Whether a drive may be bound and overwritten. Unsure means no."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from tutti_native.errors import DeadlineError, SetupError
from tutti_native.nvme.status import NvmeError
from tutti_native.pci import Bdf
from tutti_native.waiting import wait_until
from tutti_qual.drive.health import Controller
from tutti_qual.host import usage
from tutti_qual.host.drives import (
    STOCK_DRIVER,
    Drive,
    attribute,
    describe,
    find_by_serial,
    is_nvme,
    nvme_functions,
)
from tutti_qual.host.usage import Use
from tutti_qual.host.use import UNNAMED
from tutti_qual.inventory.model import Target

_GLANCE_SECONDS, _PROBE_SECONDS = 2, 10
_LISTEN_SECONDS = 0.02
_FLEETING = (usage.OPEN, "claimed", UNNAMED, usage.UNKNOWN)
# These open every new disk for a moment, and the last three may be a killed run's.
_PROBERS = ("udev", "blkid", "smartd", "udisksd", "multipath", "wipefs", "mkfs.ext4", "mount)")


class RefusalError(SetupError):
    """The drive was left untouched. `uses` holds the signs of use, if they were the cause."""

    waivable = False

    def __init__(self, bdf: Bdf, cause: str = "", uses: Sequence[Use] = ()) -> None:
        cause += "".join(f"\n  - {use}" for use in uses)
        super().__init__(f"refusing {bdf}: {cause}")
        self.uses = tuple(uses)


def require_root() -> None:
    if os.geteuid():
        raise SetupError(
            "this needs root, to load snvme and reach the drive. Run it with sudo, "
            "or try the tests without hardware by adding --vm."
        )


def require_nvme(bdf: Bdf) -> None:
    listing = "`tutti-qual discover` lists this host's drives."
    if not bdf.sysfs.exists():
        raise RefusalError(bdf, f"this host has no such PCI function. {listing}")
    if not is_nvme(bdf):
        kind = attribute(bdf.sysfs / "class")
        raise RefusalError(bdf, f"it is not an NVMe controller (PCI class {kind}). {listing}")


def require_permission(target: Target, allowed: bool) -> None:
    """What the user must have said. Every missing part is named at once."""
    missing = []
    if not target.scratch:
        missing.append("list it in the inventory with `scratch: true`")
    if not (target.serial or "").strip():
        missing.append("give its `serial` in the inventory (`tutti-qual discover` shows it)")
    if not allowed:
        missing.append("pass --allow-destructive")
    if missing:
        cause = f"destructive tests overwrite it. If its data may go, {', and '.join(missing)}."
        raise RefusalError(target.bdf, cause)


def require_identity(target: Target, *, certain: bool) -> None:
    """The drive at the address is the one named. Unless `certain`, an unreadable serial passes."""
    wanted = (target.serial or "").strip()
    found = describe(target.bdf).serial if is_nvme(target.bdf) else None
    if wanted and found != wanted:
        if moved := find_by_serial(wanted):
            cause = f"the drive with serial {wanted} is now at {moved[0]}, and is not followed."
            raise RefusalError(target.bdf, f"{cause} Correct the address in the inventory.")
        require_nvme(target.bdf)
        if found or certain:
            cause = f"its serial is {found or 'unreadable'}, but the inventory says {wanted}."
            raise RefusalError(target.bdf, f"{cause} Check which drive you mean.")
    require_nvme(target.bdf)


def lasting(look: Callable[[], list[Use]]) -> list[Use]:
    """The signs of use that remain once udev and its like have had their look at a new disk."""
    found: list[Use] = []
    first_look = math.inf

    def settled() -> bool:
        nonlocal first_look
        found[:] = look()
        if not found or any(use.kind not in _FLEETING for use in found):
            return True
        first_look = min(first_look, time.monotonic())
        return time.monotonic() > first_look + _GLANCE_SECONDS and not any(map(_is_prober, found))

    with contextlib.suppress(DeadlineError):
        wait_until(settled, _PROBE_SECONDS, "programs to finish probing the disk")
    return found


def _is_prober(use: Use) -> bool:
    if use.kind == UNNAMED:  # it may be one that came in mid-look, or a ring that is being freed
        return True
    return use.kind == usage.OPEN and any(name in use.detail for name in _PROBERS)


def _possible_twins(drive: Drive) -> list[Bdf]:
    """Functions of the same make whose driver hides them from the drive's NVM subsystem."""

    def make(bdf: Bdf) -> list[str | None]:
        return [attribute(bdf.sysfs / name) for name in ("vendor", "device")]

    held = [bdf for bdf in nvme_functions() if bdf.driver() not in (None, STOCK_DRIVER)]
    alike = [bdf for bdf in held if make(bdf) == make(drive.bdf)]
    return [bdf for bdf in alike if describe(bdf).serial in (None, drive.serial)]


def _beyond_sysfs(bdf: Bdf) -> list[Use]:
    """What only the controller can tell: namespaces without a disk, and a second port."""
    drive = describe(bdf)
    controller = Controller(drive.controller_node or Path())
    try:
        active = controller.active_namespaces()
        twins = _possible_twins(drive)
        if twins and controller.may_have_another_port():
            detail = f"is held by {twins[0].driver()}, and may be another port of {bdf}"
            return [Use(usage.UNKNOWN, str(twins[0]), detail, "Give it to the nvme driver")]
    except OSError as error:
        detail = f"does not list its namespaces ({error.strerror})"
        return [Use(usage.UNKNOWN, str(bdf), detail, "Read the kernel log")]
    cure = f"Run `nvme ns-rescan {drive.controller_node}`, or detach that namespace"
    return [
        Use(usage.UNKNOWN, str(bdf), f"has a namespace {nsid} with no disk to examine", cure)
        for nsid in sorted(active - {disk.nsid for disk in drive.namespaces})
    ]


def _traffic(bdf: Bdf) -> list[Use]:
    """Reads and writes that the drive itself counts, whichever port or node they come through."""
    drive = describe(bdf)
    if drive.driver != STOCK_DRIVER or drive.state != "live":
        return []
    controller = Controller(drive.controller_node or Path())
    try:
        before = controller.smart()
        time.sleep(_LISTEN_SECONDS)
        after = controller.smart()
    except (OSError, NvmeError):  # the tests of health report that
        return []
    if (before.host_reads, before.host_writes) == (after.host_reads, after.host_writes):
        return []
    cure = "Stop the program that sends them, here or on a host at the drive's other port"
    return [Use(UNNAMED, str(bdf), "is serving reads or writes", cure)]


def _look(bdf: Bdf) -> list[Use]:
    traffic = _traffic(bdf)  # first, because a drive may be late in counting the guard's own reads
    return usage.uses(bdf) or _beyond_sysfs(bdf) or traffic


def check(target: Target, allowed: bool) -> None:
    """The whole guard. It reads, and raises RefusalError unless every condition holds."""
    require_permission(target, allowed)
    require_identity(target, certain=False)
    if uses := lasting(lambda: _look(target.bdf)):
        raise RefusalError(target.bdf, "it may be in use.", uses)
    # Last, so that the drive that was examined is known to be the one that was named.
    require_identity(target, certain=True)
