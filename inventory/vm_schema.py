"""What the `vm` key of an inventory may hold."""

import re
from pathlib import Path
from typing import Any

from tutti_qual.inventory import fields
from tutti_qual.inventory.document import Node
from tutti_qual.inventory.fields import Reader, boolean, choice, integer
from tutti_qual.inventory.limits import read_limits
from tutti_qual.inventory.model import Vm, VmDrive
from tutti_qual.inventory.source import Problem

_KERNEL_SERIES = re.compile(r"host|[0-9]+\.(?:x|[0-9][^/]*)")


def _block_size(node: Node, key: str) -> int:
    size = integer(512, 65536)(node, key)
    if size & (size - 1):
        raise Problem(node.line, f"{key} must be a power of two, such as 512 or 4096, not {size}.")
    return size


_LAST_NSID = 256  # QEMU's
_VM_DRIVE: dict[str, Reader[Any]] = {
    "block_size": _block_size,
    "size_mib": integer(1, 1 << 24),
    "namespaces": integer(1, 256),
    "nsid": integer(1, _LAST_NSID),
    "metadata": integer(0, 4096),
    "extended": boolean,
    "protection": integer(0, 3),
    "zoned": boolean,
    "dual_port": boolean,
    "ocp": boolean,
    "critical_warning": integer(0, 31),
    "multipath": boolean,
    "queues": integer(1, 65535),
    "vectors": integer(1, 2048),
    "mdts": integer(0, 15),
    "shadow_doorbells": boolean,
    "fault": choice("read-error", "write-error", "stall", "lost-writes"),
    "throttle_iops": integer(1, 10**9),
    "throttle_mib_s": integer(1, 10**6),
    "throttle_burst_seconds": integer(1, 10**5),
    "throttle_swing_seconds": integer(1, 10**5),
    "memory_buffer_mib": integer(0, 64),
    "switch_port": choice("direct", "redirecting"),
    "throttle_group": integer(1, 99),
    "limits": read_limits,
}


def _vm_drive(node: Node) -> VmDrive:
    drive = VmDrive(**fields.record(node, "a VM drive", _VM_DRIVE))
    if drive.protection and drive.metadata < 8:
        raise Problem(node.line, "protection information takes 8 bytes. Set metadata to 8 or more.")
    if drive.extended and not drive.metadata:
        raise Problem(node.line, "extended needs metadata to extend a block with. Set metadata.")
    if drive.nsid + drive.namespaces - 1 > _LAST_NSID:
        raise Problem(node.line, f"namespace ids end at {_LAST_NSID}. Lower nsid or namespaces.")
    changes = bool(drive.throttle_burst_seconds) + bool(drive.throttle_swing_seconds)
    if changes > bool(drive.throttle_iops):
        raise Problem(
            node.line,
            "throttle_burst_seconds and throttle_swing_seconds vary a drive's throttle_iops. "
            "Give that, and only one of the two.",
        )
    return drive


def _vm_drives(node: Node, key: str) -> tuple[VmDrive, ...]:
    drives = tuple(map(_vm_drive, fields.sequence(node, key)))
    for group in {drive.throttle_group for drive in drives} - {None}:
        rates = {(x.throttle_iops, x.throttle_mib_s) for x in drives if x.throttle_group == group}
        if len(rates) > 1 or (None, None) in rates:
            raise Problem(
                node.line,
                f"the drives of throttle_group {group} share one throttle. "
                "Give each the same throttle_iops or throttle_mib_s.",
            )
    return drives


def read_vm(node: Node, key: str, path: Reader[Path]) -> Vm | None:
    def kernel(child: Node, name: str) -> str:
        value = fields.word(child, name)
        return value if _KERNEL_SERIES.fullmatch(value) else str(path(child, name))

    if isinstance(node.value, str) and node.value.lower() in fields.TRUTH:
        return Vm() if boolean(node, key) else None
    readers: dict[str, Reader[Any]] = {
        "kernel": kernel,
        "cpus": integer(1, 64),
        "memory_mib": integer(256, 1 << 20),
        "iommu": boolean,
        "switches": boolean,
        "slub_debug": boolean,
        "udev": boolean,
        "lockdown": boolean,
        "drives": _vm_drives,
        "gpus": integer(1, 2),
    }
    vm = Vm(**fields.record(node, key, readers))
    if vm.gpus > 1 and not vm.switches:
        raise Problem(node.line, "a second GPU sits on a second switch. Set `switches: true`.")
    return vm
