"""Drafts this host's inventory entry."""

import json
from collections.abc import Iterator, Sequence

from tutti_native.accel.detect import Probe, detect, probe
from tutti_native.accel.vendors import VENDORS
from tutti_qual.host.drives import Drive, describe
from tutti_qual.host.fabric import Fabric
from tutti_qual.host.usage import UNKNOWN, Use, uses
from tutti_qual.inventory.loader import VERSION
from tutti_qual.inventory.schema import is_host_name


def ask_runtimes(fabric: Fabric) -> list[Probe]:
    """Each costs a process, so all are asked only where sysfs shows no GPU, as in a sandbox."""
    present = {gpu.gpu_kind.profile for gpu in fabric.gpus if gpu.gpu_kind}
    if not present:
        return detect()
    return [probe(vendor) for name, vendor in VENDORS.items() if name in present]


def look(fabric: Fabric) -> tuple[list[tuple[Drive, list[Use]]], list[Probe]]:
    """This machine's drives with their signs of use, and what its GPU runtimes see."""
    return [(describe(each.bdf), uses(each.bdf)) for each in fabric.drives], ask_runtimes(fabric)


def draft(
    hostname: str,
    fabric: Fabric,
    drives: Sequence[tuple[Drive, Sequence[Use]]],
    runtimes: Sequence[Probe] = (),
) -> str:
    """A whole inventory of one host. It never marks a drive scratch: a person decides that."""
    name = hostname if is_host_name(hostname) else "localhost"
    lines = [
        f"version: {VERSION}",
        "hosts:",
        f"  {json.dumps(name)}:",
        f"    # ssh: USER@{name}  # add this to run from another machine",
        "    disposable: false",
        *device_lines(fabric, drives, runtimes),
    ]
    return "\n".join(lines) + "\n"


def device_lines(
    fabric: Fabric, drives: Sequence[tuple[Drive, Sequence[Use]]], runtimes: Sequence[Probe]
) -> list[str]:
    """An entry's `gpus` and `targets`."""
    gpus = list(_gpus(fabric, runtimes))
    lines = [
        "    gpus:" if any(line.lstrip().startswith("-") for line in gpus) else "    gpus: []",
        *gpus,
        "    targets:" if drives else "    targets: []  # no NVMe drive was found",
    ]
    emulated = {drive.bdf for drive in fabric.drives if drive.is_emulated}
    for drive, signs in drives:
        lines += _target(drive, signs, drive.bdf in emulated)
    return lines


def _comment(text: str) -> str:
    # A mount point or a model may hold a line break, which would end the comment.
    return "      # " + "".join(c if c.isprintable() else "?" for c in text)


def _gpus(fabric: Fabric, runtimes: Sequence[Probe]) -> Iterator[str]:
    """An index is the runtime's, so the PCI order serves only where no runtime answers."""
    # A compatibility layer shows one GPU under two vendors; the preferred one comes first.
    answered, seen = set(), set()
    for runtime in runtimes:
        for device in runtime.devices:
            if device.bdf is None or device.bdf not in seen:
                answered.add(runtime.vendor)
                seen.add(device.bdf)
                yield _comment(f"{device.bdf or 'unknown address'}: {device.name}")
                yield f"      - {{index: {device.index}, vendor: {runtime.vendor}}}"
    for gpu in fabric.gpus:
        kind = gpu.gpu_kind
        assert kind is not None
        if str(gpu) in seen:
            continue
        if kind.profile is None:
            yield _comment(f"{gpu}: the VM's stand-in GPU (emulated), which needs no entry")
        elif not gpu.has_gpu_driver:
            yield _comment(f"{gpu}: {kind.name} GPU without its {kind.driver} driver; left out")
        elif kind.profile in answered:
            yield _comment(f"{gpu}: {kind.name} GPU that its runtime does not list; left out")
        else:
            yield _comment(f"{gpu}: {kind.name} GPU; no runtime answered, so this is PCI order")
            yield f"      - {{index: {fabric.gpu_index(gpu)}, vendor: {kind.profile}}}"


def _target(drive: Drive, uses: Sequence[Use], is_emulated: bool) -> Iterator[str]:
    facts = [(drive.model or "unknown model") + (" (emulated)" if is_emulated else "")]
    facts += [f"{disk.name} {disk.size_bytes / 1e9:.1f} GB" for disk in drive.namespaces]
    yield _comment(", ".join(facts))
    for use in uses:
        label = "unknown" if use.kind == UNKNOWN else "IN USE"
        yield _comment(f"{label}: {use.device} {use.detail}")
    if not uses:
        yield _comment("no sign of use")
    serial = ""
    if drive.serial and drive.serial.isascii() and drive.serial.isprintable():
        serial = f" serial: {json.dumps(drive.serial)},"
    yield f'      - {{bdf: "{drive.bdf}",{serial} scratch: false}}'
