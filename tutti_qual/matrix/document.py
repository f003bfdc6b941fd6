"""A matrix as plain data, for verdict.json and the page, and its way into a run's record."""

from collections.abc import Sequence
from typing import Any

from tutti_native.errors import LIMIT_MISSED
from tutti_native.nvme.metrics import median
from tutti_qual.matrix.layout import Device, Flow, Hop, Link
from tutti_qual.matrix.survey import Matrix
from tutti_qual.recorder import NEXT_PART, Recorder


def as_document(matrix: Matrix, path: str, remarks: Sequence[str] = ()) -> dict[str, Any]:
    """Rates are in MiB/s. `remarks` say what was not measured, or which way the bytes went."""
    trials, layout = matrix.trials, matrix.trials.layout
    rates = {flow: median([each[flow] for each in matrix.together]) for flow in matrix.together[0]}
    loads, blamed = layout.loads(rates), {x for each in matrix.findings for x in each.links}
    return {
        "path": path,
        "emulated": layout.emulated,
        "summary": matrix.summary,
        "total": median(matrix.at_once()),
        "remarks": list(remarks),
        "findings": [
            {
                "kind": each.kind,
                "text": each.text,
                "fault": each.fault,
                "devices": [device.key for device in each.devices],
                "links": [*map(_id_of, each.links)],
            }
            for each in matrix.findings
        ],
        "gpus": [
            {**_device(matrix, gpu), "alone": trials.rate(Flow(None, gpu))} for gpu in layout.gpus
        ],
        "drives": [
            {
                **_device(matrix, drive),
                "alone": trials.rate(Flow(drive, None)),
                "nvmes": [str(each) for each in drive.functions if each.is_drive],
                "pairs": [trials.rate(Flow(drive, gpu)) for gpu in layout.gpus],
                "partners": [int(gpu.label) for gpu in layout.gpus if Flow(drive, gpu) in rates],
            }
            for drive in layout.drives
        ],
        "links": [
            {
                "id": _id_of(link),
                "parent": link.parent and _id_of(link.parent),
                "speed": link.speed and str(link.speed),
                "capacity": link.capacity,
                "up": loads.get(Hop(link, True), 0),
                "down": loads.get(Hop(link, False), 0),
                "blamed": link in blamed,
            }
            for link in layout.links
        ],
        "rounds": matrix.rounds,
        "trials": trials.count,
    }


def _id_of(link: Link) -> str:
    return f"{link.part.value} {link.id}"


def _device(matrix: Matrix, device: Device) -> dict[str, Any]:
    return {
        "key": device.key,
        "noun": device.noun,
        "label": device.label,
        "model": device.model,
        "addresses": [*map(str, device.functions)],
        "together": median(matrix.at_once(device)),
    }


def record_matrix(record: Recorder, matrix: Matrix, path: str, remarks: Sequence[str] = ()) -> None:
    """A device that falls short of its like gets a failed result of its own, to be waived."""
    layout = matrix.trials.layout
    if layout.emulated:
        record.emulated()
    for name, *figures in matrix.measurements():
        record.measure(f"matrix.{path}.{name}", *figures)  # type: ignore[arg-type]
    record.matrix = as_document(matrix, path, remarks)
    for device in (*layout.drives, *layout.gpus):
        faults = [each.text for each in matrix.findings if each.fault and device in each.devices]
        is_drive = device.noun == "drive"
        record.result(
            f"matrix::keeps_up_with_its_like[{path}{f'-{device.key}' * (not is_drive)}]",
            "failed" if faults else "passed",
            NEXT_PART.join(faults),
            device.key if is_drive else None,
            only_updates=not faults,
            subject="gpu" if device.noun == "GPU" else "drive",
            category=LIMIT_MISSED if faults else "",
        )
