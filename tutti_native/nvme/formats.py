"""How a namespace is formatted, and why commands that carry only data cannot serve some formats."""

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tutti_native.nvme.admin import Controller
from tutti_native.nvme.identify import Namespace

NVM, KEY_VALUE, ZONED = 0, 1, 2  # I/O command sets
_LBA_FORMAT = struct.Struct("<HBB")  # metadata bytes, log2 of the block size, relative performance
_NLBAF, _FLBAS, _DPS, _LBAF = 25, 26, 29, 128
_EXTENDED = 1 << 4
_PLAIN_SIZES = range(512, 4096 + 1)


class Obstacle(NamedTuple):
    """Two clauses."""

    cause: str
    cure: str

    def __str__(self) -> str:
        return f"{self.cause}. Cure: {self.cure}."


class Format(NamedTuple):
    nsid: int
    block_size: int = 0
    metadata: int = 0  # bytes with each block
    extended: bool | None = False  # they follow each block in the data buffer; None if unknown
    protection: int = 0  # the type of protection information, or none
    command_set: int = NVM
    plain_index: int | None = None  # the LBA format to change to, if the drive has a plain one

    @classmethod
    def parse(cls, nsid: int, page: bytes, command_set: int = NVM) -> "Format":
        """`page` is Identify Namespace."""
        _, block_size, metadata = Namespace.parse(page)
        offered = _LBA_FORMAT.iter_unpack(page[_LBAF:][: 4 * min(page[_NLBAF] + 1, 64)])
        plain = [
            (1 << shift != block_size, slowness & 3, index)
            for index, (extra, shift, slowness) in enumerate(offered)
            if not extra and 1 << shift in _PLAIN_SIZES
        ]
        extended, best = bool(metadata and page[_FLBAS] & _EXTENDED), min(plain, default=[None])
        return cls(nsid, block_size, metadata, extended, page[_DPS] & 7, command_set, best[-1])

    @classmethod
    def ask(cls, controller: Controller, nsid: int) -> "Format":
        command_set = controller.command_set(nsid)
        if command_set not in (NVM, ZONED):  # it has no blocks to describe
            return cls(nsid, command_set=command_set)
        return cls.parse(nsid, controller.namespace_page(nsid), command_set)

    @property
    def oddity(self) -> str:
        """What keeps it from being plain blocks, as a clause. Empty if nothing does."""
        name = f"namespace {self.nsid}"
        if self.command_set != NVM:
            known = {ZONED: "is zoned", KEY_VALUE: "is a key-value store"}
            return f"{name} {known.get(self.command_set, f'has command set {self.command_set}')}"
        if self.metadata:
            place = {True: " in extended LBAs", False: " in a separate buffer", None: ""}
            text = f"{name} is formatted with {self.metadata} bytes of metadata for each block"
            kind = f" (protection information type {self.protection})" if self.protection else ""
            return text + place[self.extended] + kind
        if self.block_size not in _PLAIN_SIZES:
            return f"{name} is formatted with blocks of {self.block_size} bytes"
        return ""

    def cure(self, node: Path | str) -> str:
        """How to make it plain, as a clause. `node` is the controller's under the nvme driver."""
        if self.command_set != NVM:
            return (
                "if nobody needs its data, replace it with a conventional namespace, using "
                f"`nvme delete-ns {node} --namespace-id={self.nsid}`, `nvme create-ns --csi=0` and "
                "`nvme attach-ns`"
            )
        if self.plain_index is None:
            return "use another drive, since this one offers no plain LBA format"
        return (
            f"if nobody needs its data, run `nvme format {node} --namespace-id={self.nsid} "
            f"--lbaf={self.plain_index} --pi=0 --ms=0`, which on some drives erases every namespace"
        )

    def unreadable(self, disk_size: int | None, node: Path | str) -> Obstacle | None:
        """If the format is why the nvme driver gave it an empty disk, or none."""
        if self.oddity and (disk_size == 0 or (disk_size is None and self.command_set != NVM)):
            return Obstacle(f"{self.oddity}, which this kernel cannot read", self.cure(node))
        return None


def formats_of(controller: Controller) -> list[Format]:
    """Of each active namespace, the lowest number first. Tests use that one."""
    return [Format.ask(controller, nsid) for nsid in sorted(controller.active_namespaces())]


def stock_obstacle(formats: Sequence[Format], node: Path | str) -> Obstacle | None:
    """To the tests that write. The block layer looks after metadata and protection information."""
    if not formats:
        return Obstacle("it has no namespace", f"look for one with `nvme list-ns {node} --all`")
    first = formats[0]
    if first.command_set != NVM:
        return Obstacle(
            f"{first.oddity}, and the tests write blocks in any order", first.cure(node)
        )
    return None


def snvme_obstacle(formats: Sequence[Format], node: Path | str) -> Obstacle | None:
    """The ABI describes only namespace 1, and only by a block size, whichever module speaks it."""
    if obstacle := stock_obstacle(formats, node):
        return obstacle
    first = formats[0]
    if first.nsid != 1:
        return Obstacle(
            f"its first namespace is number {first.nsid}, and snvme serves only namespace 1",
            f"if `nvme list-ns {node} --all` shows namespace 1, attach it with `nvme attach-ns`; "
            "if not, make it with `nvme create-ns` first",
        )
    if not first.oddity:
        return None
    reason = "snvme serves blocks of 512 to 4096 bytes"
    if first.metadata:
        place = {True: "past the end of each buffer", False: "to address 0", None: "astray"}
        reason = f"through snvme the drive would transfer them {place[first.extended]}"
    return Obstacle(f"{first.oddity}, and {reason}", first.cure(node))
