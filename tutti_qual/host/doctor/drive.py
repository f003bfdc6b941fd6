"""Whether each drive is there, has its driver and usable namespaces, and has queues to spare."""

import errno
import os
from collections.abc import Iterator
from pathlib import Path

from tutti_native.nvme.admin import Controller
from tutti_native.nvme.formats import NVM, ZONED, Format, formats_of, snvme_obstacle, stock_obstacle
from tutti_native.nvme.status import NvmeError
from tutti_qual.host.doctor.finding import (
    Finding,
    Scope,
    Status,
    ok,
    problem,
    silent,
    unknown,
    warning,
)
from tutti_qual.host.fabric import Function
from tutti_qual.host.machine import list_names, read_int, read_text

_TUTTI_DEFAULT_CAP = 36
_CAP = "SNVME_TEST_KERNEL_IOQ_CAP"


def queue_grant(node: Path) -> int:
    """How many I/O queue pairs the controller allows. Get Features changes nothing."""
    try:
        return Controller(node, timeout_ms=0).granted_queues()
    except NvmeError as error:
        raise OSError(errno.EIO, str(error)) from None


def binding(scope: Scope) -> Iterator[Finding]:
    present = {drive.bdf for drive in scope.drives}
    for target in scope.host.targets:
        if target.bdf not in present:
            yield problem(
                "there is no NVMe drive at this address", "see `tutti-qual discover`", target.bdf
            )
    if not scope.drives and not scope.host.targets:
        yield problem("no NVMe drive is on the PCI buses", "fit one, or use `--vm`")
    for drive in scope.drives:
        found = _binding(drive)
        yield found
        if found.status is Status.OK:
            yield from _namespaces(scope, drive)


def _binding(drive: Function) -> Finding:
    name = "this emulated drive" if drive.is_emulated else "it"
    if drive.is_silent:
        return silent(drive)
    if drive.driver is None:
        return problem(
            f"{name} has no driver, as after a killed run", f"`tutti-qual recover {drive}`", drive
        )
    if drive.driver != "nvme":
        return warning(
            f"{name} is bound to {drive.driver}, so destructive tests refuse it",
            "stop its user and give it back to the nvme driver",
            drive,
        )
    state = _state(drive)
    if state is None:
        return unknown("its controller's state cannot be read", "look at `dmesg`", drive)
    if state != "live":
        return problem(f"its controller is {state}, not live", "look at `dmesg`", drive)
    return ok(f"{name} is live under the nvme driver", drive)


def _state(drive: Function) -> str | None:
    return read_text(drive.controller / "state") if drive.controller else None


def _namespaces(scope: Scope, drive: Function) -> Iterator[Finding]:
    assert drive.controller is not None
    disks = {read_int(file) or 0: file.parent for file in drive.controller.glob("nvme*/nsid")}
    node, as_root = f"/dev/{drive.controller.name}", ""
    try:
        formats = formats_of(Controller(scope.machine / node[1:], timeout_ms=0))
    except (OSError, NvmeError):
        formats = [_from_sysfs(nsid, disks[nsid]) for nsid in sorted(disks)]
        as_root = "run the doctor as root, which finds the command that changes this"
    if not formats:
        if list_names(scope.machine / "sys/block") is not None:
            cure = "as root, look for one with `nvme list-ns --all`; attach it, or create one"
            yield problem("it shows no namespace and no disk", cure, f"{drive} namespaces")
        return
    in_the_way = snvme_obstacle if "snvme" in scope.host.accesses else stock_obstacle
    for each in formats:
        subject, disk = f"{drive} namespace {each.nsid}", disks.get(each.nsid)
        if obstacle := each.unreadable(read_int(disk / "size") if disk else None, node):
            yield problem(obstacle.cause, as_root or obstacle.cure, subject)
        elif not disk:
            yield problem(
                f"namespace {each.nsid} exists and may hold data, but the kernel gave it no disk",
                "look for `duplicate IDs` or another cause in `dmesg`. Drives that share an "
                "identifier need a firmware update or a newer kernel",
                subject,
            )
        elif each is formats[0] and (obstacle := in_the_way(formats, node)):
            text = f"{obstacle.cause}, so destructive tests refuse it"
            instead = "" if stock_obstacle(formats, node) else "use --via stock; or, "
            yield warning(text, instead + (as_root or obstacle.cure), subject)


def _from_sysfs(nsid: int, disk: Path) -> Format:
    """The little that a user without root can see."""
    zoned = read_text(disk / "queue/zoned") not in (None, "none")
    metadata = read_int(disk / "metadata_bytes") or 0
    return Format(nsid, 512, metadata, extended=None, command_set=ZONED if zoned else NVM)


def queue_cap(scope: Scope) -> Iterator[Finding]:
    for drive in scope.drives:
        cure = "run as root, with the drive live under the nvme driver"
        if drive.controller is None or _state(drive) != "live":
            yield unknown("there is no live controller to ask for its queue count", cure, drive)
            continue
        try:
            grant = queue_grant(scope.machine / f"dev/{drive.controller.name}")
        except OSError as error:
            yield unknown(f"its queue count cannot be read ({error.strerror})", cure, drive)
        else:
            yield _room(scope, drive, grant)


def _room(scope: Scope, drive: Function, grant: int) -> Finding:
    possible = read_text(scope.machine / "sys/devices/system/cpu/possible")
    cpus = int(possible.replace(",", "-").split("-")[-1]) + 1 if possible else os.cpu_count() or 1
    # snvme asks for a queue for each possible CPU, and users get those that the kernel leaves.
    ceiling = min(grant, cpus)
    have = f"{ceiling} I/O queues (the drive grants {grant}, and {cpus} CPUs are possible)"
    cap = _TUTTI_DEFAULT_CAP if scope.kernel_ioq_cap is None else scope.kernel_ioq_cap
    if ceiling < 2:
        return problem(f"{have} leave none for users", "use a drive and a host with more", drive)
    if 0 < cap < ceiling:
        return ok(f"a kernel cap of {cap} leaves users {ceiling - cap} of {have}", drive)
    cure = f"set {_CAP}={(ceiling + 1) // 2}"
    if scope.kernel_ioq_cap is None:
        return warning(
            f"Tutti's default cap of {cap} leaves users none of {have}",
            f"for Tutti's own tests, {cure}; tutti-qual derives a cap that fits",
            drive,
        )
    return problem(f"{_CAP}={cap} leaves users none of {have}", cure, drive)
