"""What GPUDirect Storage needs of the kernel, and of the folder that `gds_dir` names."""

import os
from collections.abc import Iterator

from tutti_native.gds.preconditions import Precondition, Survey
from tutti_qual.host.doctor.finding import Finding, Scope, ok, problem, unknown, warning
from tutti_qual.inventory.model import Host

_NODES = {"cuda": "dev/nvidiactl", "hip": "dev/kfd"}


def preconditions(scope: Scope) -> Iterator[Finding]:
    named = scope.host.gds_dirs
    folders = [folder for folder in named if os.path.isdir(folder)]
    for folder in (each for each in named if each not in folders):
        subject = f"folder {folder}" if named[1:] else "folder"
        yield problem(
            f"{folder} is no folder", "make it, or correct --gds-dir or `gds_dir`", subject
        )
    present = {gpu.gpu_kind.profile for gpu in scope.fabric.gpus if gpu.gpu_kind}
    # A sandbox may show the driver's node and no PCI function.
    profiles = [
        name for name, node in _NODES.items() if name in present or (scope.machine / node).exists()
    ]
    for profile in profiles:
        survey, told = Survey(profile, scope.machine.root), set()
        for index, place in enumerate([*folders] or [None]):
            for each in (each for each in survey.all(place) if each not in told):
                told.add(each)
                subject = each.name + f" ({profile})" * (len(profiles) > 1)
                yield _finding(each, subject + f" of {place}" * (index > 0), scope.host)


def _finding(found: Precondition, subject: str, host: Host) -> Finding:
    if found.met:
        return ok(found.text, subject)
    if found.met is None:
        return unknown(found.text, found.cure, subject)
    # Without udev's entry no read works at all, so accepting bounced ones does not help.
    matters = found.name == "udev" or not host.gds_accept_compat
    fails_a_run = host.gds_dir and matters and found.is_certain
    return (problem if fails_a_run else warning)(found.text, found.cure, subject)
