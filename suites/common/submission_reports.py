"""The runs whose figures go into the report: fence, layerwise workload and performance."""

from collections.abc import Mapping, Sequence

import allure

from tutti_native.accel import Accelerator
from tutti_native.nvme.metrics import MIB, Effort, Shape, summarise
from tutti_native.submit import Queues, Volume, fence
from tutti_native.submit.drive import Drive
from tutti_native.submit.fence import Fence
from tutti_native.submit.layerwise import Layerwise
from tutti_native.submit.perf import Load
from tutti_native.submit.sharing import run_together, total_bandwidths
from tutti_native.submit.volume import Share
from tutti_native.submit.workload import ObjectWorkload, Outcome, Workload

from .expect import expect

# CPU threads that stand in for a device show only that the software works.
EMULATED_COMMANDS = 4096
EMULATED_WORKLOAD = Workload(layers=4, ctx_tokens=2560, tensor_kb=16, gemm_n=32)
EMULATED_OBJECTS = ObjectWorkload(**vars(EMULATED_WORKLOAD), page_kb=8, batch_entries=24)


def layerwise_figures(source: str) -> list[str]:
    figures = ("(overlap|io_covered)", "(read|write)_by_(io|wall)_time")
    return [f"{source}.layerwise.{each}" for each in figures]


def check_fence(accel: Accelerator, record, source: str) -> None:
    canary = fence.trial(accel, Fence.DOORBELL_FIRST, 1000)
    expect("stale commands, when each doorbell rang first", canary.stale, canary.commands)
    commands = EMULATED_COMMANDS if accel.emulated else fence.COMMANDS
    runs = {
        kind: fence.trial(accel, kind, commands)
        for kind in (Fence.NONE, Fence.DEVICE, Fence.SYSTEM)
    }
    system = runs[Fence.SYSTEM]
    record.measure(f"{source}.fence.commands", system.commands, "commands")
    for kind, run in runs.items():
        record.measure(f"{source}.fence.stale_{kind.name.lower()}", run.stale, "commands")
    for blind_spot in fence.blind_spots(runs):
        record.note(f"{blind_spot} on {accel}.")
    assert not system.stale, (
        f"{system.stale:,} of {system.commands:,} commands on {accel} were stale when their "
        "doorbell rang. TUTTI_THREADFENCE_SYSTEM must order writes for the CPU and for PCIe peers; "
        f"check its definition in {accel.primitives or 'the profile'}."
    )


def run_layerwise(
    accel: Accelerator, drives: Sequence[Drive], record, source: str, wanted: Workload | None = None
) -> None:
    wanted = wanted or (EMULATED_WORKLOAD if accel.emulated else Workload())
    layerwise = Layerwise(accel, drives, wanted)
    record.describe(f"{source} layerwise workload", layerwise.workload)
    with allure.step("write the chunks that will be hit"):
        layerwise.prepare()
    with allure.step("calibrate, run the requests and verify"):
        report_layerwise(layerwise.run(), record, source)


def whole_objects(accel: Accelerator) -> ObjectWorkload:
    return EMULATED_OBJECTS if accel.emulated else ObjectWorkload()


def run_shared_layerwise(
    gpus: Mapping[str, tuple[Accelerator, Sequence[Drive]]], record, source: str
) -> None:
    """`gpus` has each one's own way to the same drives, under the source of its figures."""
    ranks = {
        name: Layerwise(accel, drives, whole_objects(accel), Share(rank, len(gpus)))
        for rank, (name, (accel, drives)) in enumerate(gpus.items())
    }
    workload = next(iter(ranks.values())).workload
    record.describe(f"{source} layerwise workload", f"on each of {len(ranks)} GPUs, {workload}")
    outcomes = run_together(ranks)
    for name, outcome in outcomes.items():
        report_layerwise(outcome, record, name)
    for name, rate in total_bandwidths(list(outcomes.values())).items():
        record.measure(f"{source}.layerwise.{name}", rate / 1e9, "GB/s")


def report_layerwise(outcome: Outcome, record, source: str) -> None:
    allure.attach(outcome.timeline.svg(), f"timeline of {source}", allure.attachment_type.SVG)
    for name, rate in outcome.bandwidths().items():
        record.measure(f"{source}.layerwise.{name}", rate / 1e9, "GB/s")
    record.measure(f"{source}.layerwise.overlap", 100 * outcome.overlap, "%")
    record.measure(f"{source}.layerwise.io_covered", 100 * outcome.timeline.covered(), "%")
    moved = outcome.bytes_read + outcome.bytes_written
    expect("the bytes that the layerwise workload verified", outcome.bytes_verified, moved)


def measure_shapes(
    accel: Accelerator,
    drives: Sequence[Drive],
    record,
    source: str,
    shapes: Sequence[Shape],
    effort: Effort,
) -> None:
    """Shapes that the drives cannot take are left out, so that a name keeps its meaning."""
    volume = Volume(accel, drives)
    queues = Queues(volume, min(max(shape.queues for shape in shapes), volume.max_queues))
    load = Load(queues, effort.span * len(drives), min(effort.span, 64 * MIB))
    load.write_span()
    for shape in shapes:
        if not load.allows(shape):
            record.note(f"{source}.{shape} was not measured: the drive's limits do not allow it.")
            continue
        for measurement in summarise(source, shape, load.measure(shape, effort)):
            record.measure(*measurement)
