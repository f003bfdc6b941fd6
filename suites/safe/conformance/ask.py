"""Single calls, perhaps malformed. Each returns the module's answer: `0`, `EINVAL`, `+0x4101`."""

import errno
import mmap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tutti_native.pci import Bdf
from tutti_native.snvme import HOST_PAGE, Control, HostBuffer, Ioctl, MapKind, QueueGroup, abi, raw
from tutti_native.snvme.raw import Node

OK = "0"
UNKNOWN_CALL = ("ENOTTY", "EINVAL", "ENOSYS", "EOPNOTSUPP", "ENOTSUP")


class Answer(str):
    """An answer that knows which call it is to."""

    call: str

    @classmethod
    def to(cls, call: str, text: str) -> "Answer":
        answer = cls(text)
        answer.call = call
        return answer


def refused(answer: str) -> bool:
    """Whether a call failed properly, with -1 and an errno, whichever one."""
    return answer.startswith("E")


def outcome(call: Callable[..., object], *arguments: object) -> str:
    """The answer of a call that raises OSError."""
    try:
        call(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno or errno.EIO]
    return OK


def send(node: Node, number: int, argument: abi.Struct | int | None) -> str:
    name = getattr(number, "name", f"ioctl {number:#x}")
    return Answer.to(f"{name} on {node.path}", str(node.ioctl(number, argument)))


@contextmanager
def unwritable(argument: abi.Struct) -> Iterator[int]:
    """The address of a copy that the module can read and cannot write."""
    data = abi.bytes_of(argument)
    with HostBuffer(len(data)) as copy:
        copy.view[: len(data)] = data
        raw.mprotect(copy.address, copy.size, mmap.PROT_READ)
        yield copy.address


def control(number: int, bdf: Bdf, **fields: object) -> str:
    with Control() as node:
        return send(node, number, abi.pci_address(bdf, **fields))


def absent_function() -> Bdf:
    """An address with no device, even for a module that ignores or truncates the domain."""
    taken = {path.name[-7:] for path in Bdf(0, 0, 0, 0).sysfs.parent.iterdir()}
    candidates = (Bdf(0x7FFE, bus, 0x1D, 7) for bus in range(0xFE, 0, -1))
    return next(bdf for bdf in candidates if str(bdf)[-7:] not in taken)


def map_host(
    node: Node,
    address: int,
    pages: int = 1,
    kind: int = MapKind.DATA,
    group: int = 0,
    **fields: object,
) -> str:
    request, _received = abi.map_request(address, pages, kind, group, **fields)
    return send(node, Ioctl.MAP_HOST_MEMORY, request)


def map_device(
    node: Node, address: int, kind: int = MapKind.DATA, group: int = 0, **fields: object
) -> str:
    request, _received = abi.map_request(address, 1, kind, group, **fields)
    return send(node, Ioctl.MAP_DEVICE_MEMORY, request)


def unmap_host(node: Node, address: int) -> str:
    return send(node, Ioctl.UNMAP_HOST_MEMORY, abi.u64(address))


def unmap_device(node: Node, address: int) -> str:
    return send(node, Ioctl.UNMAP_DEVICE_MEMORY, abi.u64(address))


def info(node: Node) -> str:
    return send(node, Ioctl.GET_DEV_INFO, abi.new("nvm_ioctl_dev"))


def raw_admin(node: Node, command: bytes, **fields: object) -> str:
    return send(node, Ioctl.RAW_ADMIN_CMD, abi.new("nvm_ioctl_raw_admin", sqe=command, **fields))


def set_cap(node: Node, cap: int) -> str:
    return send(node, Ioctl.SET_KERNEL_IOQ_CAP, abi.u32(cap))


def create_group(node: Node, **fields: object) -> str:
    return send(node, Ioctl.CREATE_QUEUE_GROUP, abi.new("nvm_ioctl_queue_group", **fields))


def destroy_group(node: Node, group: int) -> str:
    return send(node, Ioctl.DESTROY_QUEUE_GROUP, abi.u32(group))


def add(group: QueueGroup, pairs: Sequence[tuple[int, int]], **fields: object) -> str:
    return send(group.device, *abi.add_request(group.id, pairs, group.abi_version, **fields))


def map_registers(
    node: Node, length: int = HOST_PAGE, offset: int = 0, flags: int = mmap.MAP_SHARED
) -> str:
    """A read-only mmap, undone at once."""
    return outcome(
        lambda: raw.munmap(raw.mmap(length, mmap.PROT_READ, flags, node.fd, offset), length)
    )


# Calls that the ABI once had, with the structure that each took.
RETIRED = {
    Ioctl.MAP_DEVICE_QUEUE_MEMORY: "nvm_ioctl_map",
    Ioctl.UNMAP_DEVICE_QUEUE_MEMORY: "nvm_ioctl_map",
    Ioctl.SET_IOQ_NUM: "nvm_ioctl_setup",
    Ioctl.SET_SHARE_REG: "nvm_ioctl_dev",
    Ioctl.CLEAR_IOQ_NUM: "nvm_ioctl_dev",
}


def retired(node: Node) -> dict[str, str]:
    return {number.name: send(node, number, abi.new(name)) for number, name in RETIRED.items()}
