"""The snvme ABI's numbers, and builders for ioctl arguments.

The builders check nothing, and any field can be overridden by name, so they also make the
malformed requests that conformance tests send.
"""

from collections.abc import Sequence
from enum import IntEnum, IntFlag
from typing import Any

from tutti_native.pci import Bdf
from tutti_native.snvme._snvme import ffi

Struct = Any  # a cffi pointer; its fields are attributes, named as in layouts.h

CONTROL_PATH = "/dev/snvm_control"
NODE_PREFIX = "/dev/ssnvme"
HOST_PAGE = 4096
DEVICE_PAGE = 65536
PAIRS_PER_GROUP = {1: 16, 2: 32}  # by ABI version
CONTROL_TYPE, DEVICE_TYPE = 0x90, 0x80
IN, OUT = 1, 2  # as the kernel sees the argument


def number(direction: int, kind: int, index: int, size: int) -> int:
    """Linux's _IOC."""
    return direction << 30 | size << 16 | kind << 8 | index


def _control(direction: int, index: int) -> int:
    return number(direction, CONTROL_TYPE, index, ffi.sizeof("struct pci_device_addr"))


def _device(direction: int, index: int, argument: str) -> int:
    return number(direction, DEVICE_TYPE, index, ffi.sizeof(argument))


class Ioctl(IntEnum):
    DEVICE_BIND = _control(IN, 1)
    DEVICE_UNBIND = _control(IN, 2)
    CHRDEV_CREATE = _control(IN | OUT, 3)
    CHRDEV_REMOVE = _control(IN, 4)
    MAP_HOST_MEMORY = _device(IN, 1, "struct nvm_ioctl_map")
    MAP_DEVICE_MEMORY = _device(IN, 2, "struct nvm_ioctl_map")
    MAP_DEVICE_QUEUE_MEMORY = _device(IN, 3, "struct nvm_ioctl_map")
    UNMAP_HOST_MEMORY = _device(IN, 4, "uint64_t")
    UNMAP_DEVICE_MEMORY = _device(IN, 5, "uint64_t")
    UNMAP_DEVICE_QUEUE_MEMORY = _device(IN, 6, "uint64_t")
    SET_IOQ_NUM = _device(IN, 7, "struct nvm_ioctl_setup")
    SET_SHARE_REG = _device(IN, 8, "struct nvm_ioctl_dev")
    GET_DEV_INFO = _device(OUT, 9, "struct nvm_ioctl_dev")
    CLEAR_IOQ_NUM = _device(IN, 10, "struct nvm_ioctl_dev")
    RAW_ADMIN_CMD = _device(IN | OUT, 11, "struct nvm_ioctl_raw_admin")
    CREATE_QUEUE_GROUP = _device(IN | OUT, 12, "struct nvm_ioctl_queue_group")
    DESTROY_QUEUE_GROUP = _device(IN, 13, "uint32_t")
    ADD_USER_QUEUE = _device(IN | OUT, 14, "struct nvm_ioctl_add_user_queue")
    ADD_USER_QUEUE_V1 = _device(IN | OUT, 14, "struct nvm_ioctl_add_user_queue_v1")
    SET_KERNEL_IOQ_CAP = _device(IN, 15, "uint32_t")


class MapKind(IntEnum):
    UNSPECIFIED = 0
    RING_SQ = 1
    RING_CQ = 2
    DATA = 3


class Capability(IntFlag):
    GROUPS = 1
    USER_QUEUES = 2
    RAW_ADMIN = 4
    KERNEL_IOQ_CAP = 8
    MAP_KINDS = 16


def new(struct: str, **fields: object) -> Struct:
    """A zeroed `struct NAME` with these fields set."""
    return ffi.new(f"struct {struct} *", fields)


def u32(value: int) -> Struct:
    return ffi.new("uint32_t *", value)


def u64(value: int) -> Struct:
    return ffi.new("uint64_t *", value)


def address_of(data: Struct) -> int:
    return int(ffi.cast("uintptr_t", data))


def bytes_of(data: Struct) -> bytes:
    """The argument as the kernel left it, padding included."""
    return bytes(ffi.buffer(data))


def pci_address(bdf: Bdf, **fields: object) -> Struct:
    own = {"domain": bdf.domain, "bus": bdf.bus, "slot": bdf.slot, "func": bdf.function}
    return new("pci_device_addr", **{**own, **fields})


def map_request(
    address: int, pages: int, kind: int = MapKind.DATA, group: int = 0, **fields: object
) -> tuple[Struct, Struct]:
    """The request, and the array that receives its bus addresses. Keep both until the call ends."""
    received = ffi.new("uint64_t[]", max(pages, 1))
    own = {
        "vaddr_start": address,
        "n_pages": pages,
        "ioaddrs": address_of(received),
        "ioq_idx": -1,
        "is_cq": -1,
        "group_id": group,
        "map_kind": kind,
    }
    return new("nvm_ioctl_map", **{**own, **fields}), received


def add_request(
    group: int, pairs: Sequence[tuple[int, int]], version: int = 2, **fields: object
) -> tuple[Ioctl, Struct]:
    """The number and argument of ADD_USER_QUEUE, for (SQ address, CQ address) pairs."""
    own = {"group_id": group, "nr_pairs": len(pairs), "pairs": list(pairs), **fields}
    if version == 1:
        return Ioctl.ADD_USER_QUEUE_V1, new("nvm_ioctl_add_user_queue_v1", **own)
    return Ioctl.ADD_USER_QUEUE, new("nvm_ioctl_add_user_queue", **own)


def layout(struct: str) -> tuple[int, dict[str, tuple[int, int]]]:
    """The size of `struct NAME` as compiled, and each field's offset and size."""
    kind = ffi.typeof(f"struct {struct}")
    size = ffi.sizeof(kind)
    return size, {name: (field.offset, ffi.sizeof(field.type)) for name, field in kind.fields}
