"""GPU drivers, and the symbols through which snvme pins their memory."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tutti_native.accel.vendors import VENDORS
from tutti_qual.host.doctor.finding import (
    Finding,
    Scope,
    ok,
    problem,
    silent,
    unknown,
    warning,
)
from tutti_qual.host.fabric import STAND_IN, Function, GpuKind
from tutti_qual.host.machine import Machine, list_names, read_bytes, read_int, read_text

_GPL_ONLY_SINCE = (6, 6)
# The update of each older series from which __symbol_get refuses other symbols too.
_GPL_ONLY_UPDATES = {(5, 4): 257, (5, 10): 195, (5, 15): 131, (6, 1): 52, (6, 4): 15, (6, 5): 2}
_SMALL_BAR = 8 << 30  # below the memory of any GPU that is sold for this work
_DRIVER_NODES = ("dev/nvidiactl", "dev/kfd", "dev/mxcd")


@dataclass(frozen=True)
class Export:
    module: str
    is_gpl: bool | None


def driver(scope: Scope) -> Iterator[Finding]:
    nodes = [f"/{node}" for node in _DRIVER_NODES if (scope.machine / node).exists()]
    if nodes and not scope.fabric.gpus:
        yield unknown(f"{nodes[0]} is there, but sysfs shows no GPU", "run outside the sandbox")
    elif not scope.fabric.gpus:
        declared = any(gpu.vendor != "host" for gpu in scope.host.gpus)
        yield (problem if declared else warning)(
            "no NVIDIA, AMD, Moore Threads or MetaX GPU is on the PCI buses",
            "fit one or pass it through; until then only host memory can be qualified",
        )
    any_works = any(gpu.has_gpu_driver for gpu in scope.fabric.gpus)
    for gpu in scope.fabric.gpus:
        kind, bound = gpu.gpu_kind, gpu.driver
        assert kind is not None
        name = f"{kind.name} GPU" + (" (emulated)" if gpu.is_emulated else "")
        if gpu.is_silent:
            yield silent(gpu)
        elif gpu.has_gpu_driver:
            version = read_text(gpu.path / "driver/module/version") or "of no stated version"
            yield ok(f"this {name} is driven by {bound} {version}", gpu)
            yield from _window(gpu)
        else:
            unbind = f"unbind {bound}, then " if bound else ""
            # A spare GPU, or a CPU's built-in one, is no obstacle while another works.
            yield (warning if any_works else problem)(
                f"this {name} has {f'the driver {bound}' if bound else 'no driver'}",
                f"{unbind}install and load the {kind.driver} driver",
                gpu,
            )
    if scope.fabric.nvswitches:
        yield _fabric_manager(scope)


def _window(gpu: Function) -> Iterator[Finding]:
    size = gpu.largest_bar
    enough = min(read_int(gpu.path / "mem_info_vram_total") or _SMALL_BAR, _SMALL_BAR)
    if size is not None and size < enough and not gpu.is_emulated:
        yield warning(
            f"its largest BAR has {size >> 20} MiB, and drives can reach no more of its memory "
            "than that at a time",
            "turn on Above 4G Decoding and Resizable BAR in the firmware. Some NVIDIA cards also "
            "need NVreg_EnableResizableBar=1, or their compute display mode",
            f"{gpu} BAR",
        )


def _fabric_manager(scope: Scope) -> Finding:
    machine, subject = scope.machine, "Fabric Manager"
    switches = f"{len(scope.fabric.nvswitches)} NVSwitches"
    for pid in filter(str.isdigit, list_names(machine / "proc") or []):
        # The kernel keeps 15 characters of a name. A process that has ended has no command line.
        named = read_text(machine / f"proc/{pid}/comm") == "nv-fabricmanager"[:15]
        if named and read_bytes(machine / f"proc/{pid}/cmdline") != b"":
            return ok(f"it is running, for {switches}", subject)
    sees_the_host = read_text(machine / "proc/1/comm") in ("systemd", "init")
    return (problem if sees_the_host else warning)(
        f"the host has {switches}, and no Fabric Manager "
        f"{'is running' if sees_the_host else 'can be seen from this container'}; "
        "without it CUDA fails to start with error 802",
        "install the release that matches the driver, and `systemctl start nvidia-fabricmanager`",
        subject,
    )


def peer_memory(scope: Scope) -> Iterator[Finding]:
    kinds = dict.fromkeys(kind for gpu in scope.fabric.gpus if (kind := gpu.gpu_kind))
    table = read_bytes(scope.machine / "proc/kallsyms") if kinds else None
    for kind in kinds:
        name = f"{kind.name} (emulated)" if kind == STAND_IN else kind.name
        if table:
            yield _symbols(scope.machine, table, kind, name)
        else:
            yield unknown("/proc/kallsyms cannot be read", "run as root on the host", name)
    parameters = read_text(scope.machine / "proc/driver/nvidia/params") or ""
    if re.search(r'^CoherentGPUMemoryMode: "?driver', parameters, re.M):
        yield problem(
            "the driver manages the GPU's memory (CDMM), where its peer-memory calls do not work",
            "load it with NVreg_CoherentGPUMemoryMode=numa",
            "memory mode",
        )


def _refuses_plain_exports(machine: Machine) -> bool:
    """Debian and Ubuntu give the update's number only outside the release's name."""
    files = ("proc/version", "proc/version_signature")
    text = " ".join([machine.release, *(read_text(machine / name) or "" for name in files)])
    major, minor = map(int, re.findall(r"\d+", machine.release)[:2])
    update = max(map(int, re.findall(rf"(?<![\d.]){major}\.{minor}\.(\d+)", text)), default=0)
    first = _GPL_ONLY_UPDATES.get((major, minor), update + 1)
    return (major, minor) >= _GPL_ONLY_SINCE or update >= first


def _symbols(machine: Machine, table: bytes, kind: GpuKind, name: str) -> Finding:
    vendor = VENDORS[kind.profile or "cuda"]  # the stand-in exports NVIDIA's symbols
    wanted = vendor.peer_symbols
    exports = [find_export(machine, table, symbol) for symbol in wanted]
    found = [export for export in exports if export]
    missing = ", ".join(s for s, export in zip(wanted, exports, strict=True) if not export)
    if vendor.dmabuf_export and not vendor.snvme_backend:
        return _dmabuf_only(machine, name)
    if not vendor.snvme_backend:
        state = f"does not export {missing}" if missing else f"exports {', '.join(wanted)}"
        return warning(
            f"the driver {state}; snvme pins memory only through NVIDIA's and MetaX's symbols",
            "give snvme a peer-memory backend for this driver; host memory needs none",
            name,
        )
    if missing:
        return problem(
            f"no loaded module exports {missing}",
            f"load a {kind.driver} driver with peer-to-peer support, before snvme",
            name,
        )
    module = found[0].module
    if any(export.is_gpl is False for export in found):
        return (problem if _refuses_plain_exports(machine) else warning)(
            f"{module} exports its symbols without the GPL mark; from Linux 6.6, and in updates "
            "of older series, snvme cannot look those up",
            "use a driver that has EXPORT_SYMBOL_GPL: for NVIDIA, the open kernel modules",
            name,
        )
    if all(export.is_gpl for export in found):
        return ok(f"{module} exports all {len(wanted)} symbols, with the GPL mark", name)
    return unknown(
        f"{module} has all {len(wanted)} symbols, but their licence cannot be read",
        "load snvme, and look for `non-GPLONLY symbol` in `dmesg`",
        name,
    )


def _dmabuf_only(machine: Machine, name: str) -> Finding:
    if machine.kernel_option("PCI_P2PDMA") is False:
        return problem(
            "this driver lends its memory only as a dma-buf, and moves that to host memory "
            "under a kernel without CONFIG_PCI_P2PDMA",
            "boot a kernel that has the option",
            name,
        )
    return warning(
        "only our snvme can pin this driver's memory, as a dma-buf; Tutti's cannot",
        "qualify with our module; host memory needs no backend",
        name,
    )


def find_export(machine: Machine, kallsyms: bytes, symbol: str) -> Export | None:
    """How a loaded module exports a function, if one does.

    For a module's symbols, kallsyms has a capital type letter only where the name is in the
    plain export table. A GPL export is in a table of its own, so it keeps a small letter.
    """
    match = re.search(rb" %b\t\[(\w+)\]" % re.escape(symbol.encode()), kallsyms)
    if not match:
        return None
    module, letter = match[1].decode(), kallsyms[match.start() - 1 : match.start()]
    sections = list_names(machine / f"sys/module/{module}/sections")
    if sections is None or "__kflagstab" in sections:  # one table for both, so no telling
        return Export(module, None)
    if letter.isupper():
        return Export(module, False)
    return Export(module, True) if "__ksymtab_gpl" in sections else None
