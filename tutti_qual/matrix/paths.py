"""The matrix of each path that a host may have."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from tutti_native.accel import Accelerator
from tutti_native.errors import QualError
from tutti_qual.access.base import DriveAccess
from tutti_qual.host.gds import GdsHost
from tutti_qual.matrix.document import record_matrix
from tutti_qual.matrix.ends import filled_drives, filled_folders, gpu_device, is_emulated
from tutti_qual.matrix.gds import GdsRig
from tutti_qual.matrix.layout import Flow, Layout
from tutti_qual.matrix.native import NativeRig
from tutti_qual.matrix.rigs import LoadRig, Rig
from tutti_qual.matrix.survey import Matrix, survey
from tutti_qual.recorder import Recorder


def measure_drives(
    record: Recorder,
    accesses: Sequence[DriveAccess],
    accels: Sequence[Accelerator] = (),
    *,
    native: bool = False,
) -> Matrix:
    """Scratch drives into host memory, or into GPUs: staged, or by native submission."""
    gpus = {gpu_device(accel): accel for accel in accels}
    emulated = is_emulated(accesses) or any(accel.emulated for accel in accels)
    with ExitStack() as stack:
        targets = filled_drives(accesses, stack)
        layout = Layout([*targets], [*gpus], staged=not native, emulated=emulated)
        rig: Rig[Any] = LoadRig(layout, targets, gpus)
        if native:
            guarded = {drive: x.drive for drive, x in zip(targets, accesses, strict=True)}
            rig = NativeRig(layout, targets, gpus, guarded)
        matrix = survey(layout, stack.enter_context(rig), record.progress)
    path = "native" if native else "staged" if gpus else "memory"
    record_matrix(record, matrix, "stock." * (accesses[0].name == "stock") + path)
    return matrix


def measure_folders(
    record: Recorder, host: GdsHost, accels: Sequence[Accelerator], accept_compat: bool = False
) -> Matrix:
    """Each GDS folder into each GPU, through the vendor's library."""
    gpus, first = {gpu_device(accel): accel for accel in accels}, accels[0].index
    with ExitStack() as stack:
        for folder in host.folders:  # one that the library cannot use is a set-up error
            with host.scratch(first, folder) as scratch:
                driver = host.driver(first, scratch)
        emulated = driver.library.emulated or any(accel.emulated for accel in accels)
        targets = filled_folders(host.folders, emulated, stack)
        staged = not host.proof(first).is_direct
        layout = Layout([*targets], [*gpus], staged=staged, emulated=emulated)
        proofs = {
            Flow(source, gpu): host.proofs(accel.index, folder)
            for source, folder in zip(targets, host.folders, strict=True)
            for gpu, accel in gpus.items()
        }
        rig = stack.enter_context(GdsRig(layout, targets, gpus, driver, proofs))
        matrix = survey(layout, rig, record.progress)
    record_matrix(record, matrix, "gds", [*rig.remarks()])
    if not accept_compat and (lapse := next(rig.lapses(), "")):
        raise QualError(f"under load, {lapse}. `gds_accept_compat: true` accepts this.")
    return matrix
