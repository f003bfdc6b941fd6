"""This host's drives, folders and GPUs as a matrix's devices, with known data on the first two."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from tutti_native.accel import Accelerator
from tutti_native.gds.load import LoadFile, Target
from tutti_native.gds.volumes import disks
from tutti_qual.access.base import DriveAccess
from tutti_qual.access.timed import fill_together
from tutti_qual.host.drives import describe
from tutti_qual.host.fabric import Function
from tutti_qual.host.links import chain_of
from tutti_qual.host.placement import cores_near, share_of_cores
from tutti_qual.matrix.layout import Device
from tutti_qual.reports.text import printable

# Far more than a drive caches.
_SPAN, _FILE, _EMULATED = 8 << 30, 2 << 30, 2 << 20


def gpu_device(accel: Accelerator) -> Device:
    shown = accel.bdf and accel.bdf.sysfs.exists()  # a sandbox may have no sysfs
    functions = (Function(accel.bdf.sysfs.resolve()),) if accel.bdf and shown else ()
    return Device("GPU", str(accel.index), f"gpu{accel.index}", printable(accel.name), functions)


def is_emulated(accesses: Sequence[DriveAccess]) -> bool:
    return any(each.emulated or Function(each.bdf.sysfs).is_emulated for each in accesses)


def filled_drives(accesses: Sequence[DriveAccess], stack: ExitStack) -> dict[Device, Target]:
    """Writes a span of each, through the guard. From then on they are only read."""
    for access in accesses:
        access.disk()  # a bind reserves huge pages, so all come before any ring
    near = {x.bdf: cores_near(x.bdf.sysfs, os.sched_getaffinity(0)) for x in accesses}
    span = _EMULATED if is_emulated(accesses) else _SPAN
    with ExitStack() as queues:
        rigs = [
            queues.enter_context(x.timed(share_of_cores(near, x.bdf), 1, span)) for x in accesses
        ]
        fill_together(rigs)
    targets = {}
    for access, rig in zip(accesses, rigs, strict=True):
        name, block = str(access.bdf), rig.info.block_size
        function = Function(access.bdf.sysfs.resolve())
        fd = os.open(rig.info.disk, os.O_RDONLY | os.O_DIRECT)
        stack.callback(os.close, fd)
        device = Device("drive", name, name, _model_of(function), (function,))
        targets[device] = Target(fd, len(rig.span) * block, rig.span.start * block, rig.write)
        targets[device].name += f" of {name}"
    return targets


def filled_folders(
    folders: Sequence[Path], emulated: bool, stack: ExitStack
) -> dict[Device, Target]:
    """Makes a file in each, which `stack` removes."""
    targets: dict[Device, Target] = {}
    for index, folder in enumerate(folders):
        file = stack.enter_context(LoadFile(folder, _EMULATED if emulated else _FILE))
        functions = functions_below(file.sysfs)
        models = sorted(map(_model_of, functions))
        model = " + ".join(models) * all(models)
        targets[Device("folder", printable(str(folder)), f"dir{index}", model, functions)] = file
    return targets


def functions_below(volume: Path) -> tuple[Function, ...]:
    """The PCI functions that serve a block device. A multipath disk lies beside its controllers."""
    found: list[Function] = []
    for disk in disks(volume):
        beside = (each.parent.resolve() for each in sorted(disk.parent.glob("nvme*/transport")))
        found += [x for place in (disk, *beside) for x in chain_of(Function(place))[:1]][:1]
    return tuple(dict.fromkeys(found))


def _model_of(function: Function) -> str:
    return printable(describe(function.bdf).model or "") if function.is_drive else ""
