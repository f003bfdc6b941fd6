"""Whether each drive is there, has its driver, and has queues to spare for user space."""

import errno
import fcntl
import os
import struct
from collections.abc import Iterator
from pathlib import Path

from tutti_qual.inventory.doctor.finding import Finding, Scope, ok, problem, unknown, warning
from tutti_qual.inventory.fabric import Function
from tutti_qual.inventory.machine import read_text

_TUTTI_DEFAULT_CAP = 36
_CAP = "SNVME_TEST_KERNEL_IOQ_CAP"

# NVME_IOCTL_ADMIN_CMD and struct nvme_passthru_cmd (opcode, cdw10, timeout_ms, result), from
# linux/nvme_ioctl.h.
_ADMIN_IOCTL = 0xC0484E41
_PASSTHRU = struct.Struct("=B39xI20xII")
_GET_FEATURES, _NUMBER_OF_QUEUES = 0x0A, 0x07


def queue_grant(node: Path) -> int:
    """How many I/O queue pairs the controller allows. Get Features changes nothing."""
    # A timeout of 0 leaves the driver's own in force; a shorter one could reset a busy drive.
    command = bytearray(_PASSTHRU.pack(_GET_FEATURES, _NUMBER_OF_QUEUES, 0, 0))
    with open(node, "rb", buffering=0) as controller:
        if status := fcntl.ioctl(controller, _ADMIN_IOCTL, command):
            raise OSError(errno.EIO, f"NVMe status {status:#x}")
    result: int = _PASSTHRU.unpack(command)[-1]
    return min(result & 0xFFFF, result >> 16) + 1


def binding(scope: Scope) -> Iterator[Finding]:
    present = {drive.bdf for drive in scope.drives}
    for target in scope.host.targets:
        if target.bdf not in present:
            yield problem(
                "there is no NVMe drive at this address", "see `tutti-qual discover`", target.bdf
            )
    if not scope.drives and not scope.host.targets:
        yield problem("no NVMe drive is on the PCI buses", "fit one, or use `--vm`")
    yield from map(_binding, scope.drives)


def _binding(drive: Function) -> Finding:
    name = "this emulated drive" if drive.is_emulated else "it"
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
