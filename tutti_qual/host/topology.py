"""How far each drive is from each GPU."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

from tutti_qual.host.fabric import Fabric, Function
from tutti_qual.host.machine import read_text


class Distance(Enum):
    SWITCH = "same switch"
    ROOT_COMPLEX = "same root complex"
    NUMA_NODE = "same NUMA node"
    REMOTE = "remote"
    UNKNOWN = "unknown"  # different root complexes, and the firmware gave one of them no node


@dataclass(frozen=True)
class Route:
    distance: Distance
    bridges: tuple[Function, ...]  # those that a transfer crosses, from the drive to the GPU


def route(fabric: Fabric, drive: Function, gpu: Function) -> Route:
    shared = sum(a == b for a, b in zip(drive.bridges, gpu.bridges, strict=False))
    if shared:
        # The transfer turns round at the lowest bridge that is above both.
        return Route(Distance.SWITCH, drive.bridges[shared - 1 :][::-1] + gpu.bridges[shared:])
    if drive.root_complex and drive.root_complex == gpu.root_complex:
        distance = Distance.ROOT_COMPLEX
    elif drive.numa_node is None or gpu.numa_node is None:
        distance = Distance.NUMA_NODE if fabric.is_one_node else Distance.UNKNOWN
    else:
        distance = Distance.NUMA_NODE if drive.numa_node == gpu.numa_node else Distance.REMOTE
    return Route(distance, drive.bridges[::-1] + gpu.bridges)


def survey(fabric: Fabric) -> dict[str, Any]:
    """The drives, the GPUs and every pair's distance, as plain data."""
    pairs = []
    for drive in fabric.drives:
        for gpu in fabric.gpus:
            found = route(fabric, drive, gpu)
            pairs.append(
                {
                    "drive": str(drive),
                    "gpu": str(gpu),
                    "distance": found.distance.value,
                    "bridges": [str(bridge) for bridge in found.bridges],
                    "emulated": drive.is_emulated or gpu.is_emulated,
                }
            )
    return {
        "version": 1,
        "drives": [{**_place(drive), **_identity(drive)} for drive in fabric.drives],
        "gpus": [
            {**_place(gpu), "vendor": kind.name, "index": fabric.gpu_index(gpu)}
            for gpu in fabric.gpus
            if (kind := gpu.gpu_kind)
        ],
        "distances": pairs,
    }


def _place(function: Function) -> dict[str, Any]:
    return {
        "bdf": str(function),
        "driver": function.driver,
        "numa_node": function.numa_node,
        "root_complex": function.root_complex,
        "bridges": [str(bridge) for bridge in function.bridges],
        "emulated": function.is_emulated,
    }


def _identity(drive: Function) -> dict[str, str | None]:
    folder = drive.controller
    return {name: read_text(folder / name) if folder else None for name in ("serial", "model")}


def as_table(data: dict[str, Any], detail: str = "serial") -> str:
    """A row for each drive and a column for each GPU, from what `survey` returned."""
    gpus = data["gpus"]
    distances = {(pair["drive"], pair["gpu"]): pair["distance"] for pair in data["distances"]}
    rows = [
        ["", "", "", *(_label(f"{gpu['vendor']} GPU {gpu['index']}", gpu) for gpu in gpus)],
        ["drive", detail, "node", *(f"{gpu['bdf']} node {_node(gpu)}" for gpu in gpus)],
    ]
    for drive in data["drives"]:
        text = "".join(c if c.isprintable() else "?" for c in drive[detail] or "unknown")
        cells = [distances[drive["bdf"], gpu["bdf"]] for gpu in gpus]
        rows.append([_label(drive["bdf"], drive), text, _node(drive), *cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n".join(line for line in lines if line)


def _label(text: str, device: dict[str, Any]) -> str:
    return f"{text} (emulated)" if device["emulated"] else text


def _node(device: dict[str, Any]) -> str:
    return "?" if device["numa_node"] is None else str(device["numa_node"])
