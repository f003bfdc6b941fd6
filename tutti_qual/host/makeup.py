"""What a host is made of: its BIOS and kernel, and each drive and GPU."""

import re
from dataclasses import dataclass

from tutti_qual.host.fabric import Fabric, Function
from tutti_qual.host.machine import Machine, read_text


@dataclass(frozen=True)
class Part:
    """A drive or a GPU. None stands for "cannot be read"."""

    address: str
    model: str | None = None
    firmware: str | None = None  # a GPU's is its VBIOS
    driver: str | None = None  # the version of a GPU's kernel driver
    uuid: str | None = None  # a GPU's


@dataclass(frozen=True)
class Makeup:
    kernel: str
    bios: str | None = None
    drives: tuple[Part, ...] = ()
    gpus: tuple[Part, ...] = ()


def read_makeup(machine: Machine, fabric: Fabric, vendor: str | None = None) -> Makeup:
    """The GPUs are those of `vendor`, or else of the vendor that has the most.

    So a display adapter of another make does not count.
    """
    gpus: dict[str, list[Part]] = {}
    for gpu in fabric.gpus:
        if gpu.gpu_kind and gpu.gpu_kind.profile:
            gpus.setdefault(gpu.gpu_kind.profile, []).append(gpu_part(machine, gpu))
    return Makeup(
        machine.release,
        read_text(machine / "sys/class/dmi/id/bios_version") or None,
        tuple(map(drive_part, fabric.drives)),
        tuple(gpus.get(vendor or "") or max(gpus.values(), key=len, default=())),
    )


def drive_part(drive: Function) -> Part:
    folder = drive.controller
    model, firmware = (
        (read_text(folder / name) or "").strip("\0 ") or None if folder else None
        for name in ("model", "firmware_rev")
    )
    return Part(str(drive), model, firmware)


def gpu_part(machine: Machine, gpu: Function) -> Part:
    """NVIDIA's driver describes a GPU in /proc, and amdgpu in the device's own folder."""
    described = read_text(machine / f"proc/driver/nvidia/gpus/{gpu}/information") or ""
    rows = dict(re.findall(r"(?m)^([^:\n]+):[ \t]*([^\s?].*)$", described))
    ids = (read_text(gpu.path / name) or "" for name in ("vendor", "device"))
    uuid = rows.get("GPU UUID") or read_text(gpu.path / "unique_id")
    return Part(
        str(gpu),
        rows.get("Model")
        or read_text(gpu.path / "product_name")
        or "PCI " + ":".join(each.removeprefix("0x") for each in ids),
        rows.get("Video BIOS") or read_text(gpu.path / "vbios_version") or None,
        read_text(gpu.path / "driver/module/version") or None,
        uuid if uuid and "?" not in uuid else None,  # the driver's mark for what it has not read
    )
