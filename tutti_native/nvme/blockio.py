"""Reads and writes of one namespace through one queue pair."""

from collections.abc import Iterable
from typing import NamedTuple

from tutti_native.nvme import commands, pattern
from tutti_native.nvme._nvme import ffi, lib
from tutti_native.nvme.commands import Opcode
from tutti_native.nvme.pair import Completion, QueuePair
from tutti_native.nvme.region import PAGE, NativeRegion, Region, view


class Transfer(NamedTuple):
    opcode: int
    lba: int
    blocks: int
    region: Region
    offset: int = 0  # into the region; a multiple of 4


def list_bytes(length: int, *, sgl: bool) -> int:
    """Room for the pointer list of a transfer: a power of two up to a page, or whole pages."""
    entry = 16 if sgl else 8
    size = (-(-length // PAGE) + 1) * entry
    if size <= PAGE:
        return 1 << (size - 1).bit_length()
    return -(-size // (PAGE - entry)) * PAGE


def _require_blocks(blocks: int, most: int) -> None:
    if blocks < 1 or most < 1:
        raise ValueError(f"cannot move {blocks} block(s), {most} in a command")


class BlockIo:
    """`lists` is memory for PRP lists and SGL segments, which the CPU must be able to write.

    Data regions need only bus addresses, except in `write_pattern` and `check_pattern`.
    """

    def __init__(
        self, queue: QueuePair, lists: Region, *, block_size: int, max_transfer: int, nsid: int = 1
    ) -> None:
        if block_size < 512 or block_size % 512 or max_transfer < block_size:
            raise ValueError(f"cannot move {block_size}-byte blocks, {max_transfer} bytes at most")
        self.queue, self.lists, self.nsid = queue, lists, nsid
        self.block_size = block_size
        self.max_blocks = min(max_transfer // block_size, 65536)
        self._lists = NativeRegion(lists)
        self._data: tuple[Region, NativeRegion] = (lists, self._lists)

    @property
    def name(self) -> str:
        return self.queue.name

    def command(self, transfer: Transfer, *, sgl: bool = False, list_offset: int = 0) -> bytes:
        """One unsplit command. Its list starts at `list_offset`, and chains at each page's end."""
        return self._build(transfer, transfer.blocks, sgl, list_offset, 0)[0]

    def _build(
        self, transfer: Transfer, most: int, sgl: bool, list_offset: int, list_stride: int
    ) -> list[bytes]:
        opcode, lba, blocks, region, offset = transfer
        _require_blocks(blocks, most)
        if region is not self._data[0]:
            self._data = region, NativeRegion(region)
        head = (opcode, sgl, self.nsid, self.block_size, blocks, lba)
        tail = (self._data[1].struct, self._lists.struct, offset, list_offset)
        whole = ffi.new("struct tq_transfer *", head + tail)
        entries = ffi.new("struct tq_command[]", -(-blocks // most))
        if lib.tq_build(entries, whole, most, list_stride) != lib.TQ_DONE:
            raise ValueError(
                f"cannot point at {blocks} block(s) at offset {offset} of {region.size} bytes, "
                f"with a list at offset {list_offset} of {self.lists.size}: both must be aligned "
                "and fit, and a command moves 1 to 65536 blocks"
            )
        built = ffi.buffer(entries)[:]
        return [built[at : at + 64] for at in range(0, len(built), 64)]

    def run(
        self,
        transfers: Iterable[Transfer],
        *,
        sgl: bool = False,
        per_command: int | None = None,
        window: int | None = None,
    ) -> list[Completion]:
        """Do a batch, in no set order, split into commands of at most `per_command` blocks."""
        self.queue.require_usable(idle=True)  # before the lists are overwritten
        done: list[Completion] = []
        entries: list[bytes] = []
        used = 0
        most = min(per_command or self.max_blocks, self.max_blocks)
        for opcode, lba, blocks, region, offset in transfers:
            _require_blocks(blocks, most)
            room = list_bytes(min(blocks, most) * self.block_size, sgl=sgl)
            while blocks:
                used += -used % min(room, PAGE)
                if used + room > self.lists.size:  # the lists are free again after a wait
                    done += self.queue.execute(entries, window=window)
                    entries, used = [], 0
                now = min(blocks, max((self.lists.size - used) // room, 1) * most)
                part = Transfer(opcode, lba, now, region, offset)
                entries += self._build(part, most, sgl, used, room)
                used += -(-now // most) * room
                lba, blocks, offset = lba + now, blocks - now, offset + now * self.block_size
        return done + self.queue.execute(entries, window=window)

    def read(
        self, lba: int, blocks: int, region: Region, offset: int = 0, *, sgl: bool = False
    ) -> None:
        self.run([Transfer(Opcode.READ, lba, blocks, region, offset)], sgl=sgl)

    def write(
        self, lba: int, blocks: int, region: Region, offset: int = 0, *, sgl: bool = False
    ) -> None:
        self.run([Transfer(Opcode.WRITE, lba, blocks, region, offset)], sgl=sgl)

    def flush(self) -> None:
        self.queue.execute([commands.flush(self.nsid)])

    def write_pattern(
        self, lba: int, blocks: int, region: Region, offset: int = 0, *, sgl: bool = False
    ) -> int:
        """Write a new pattern by way of `region`, and return its write number."""
        write = pattern.new_write()
        pattern.fill(view(region, offset, blocks * self.block_size), lba, self.block_size, write)
        self.write(lba, blocks, region, offset, sgl=sgl)
        return write

    def check_pattern(
        self,
        write: int,
        lba: int,
        blocks: int,
        region: Region,
        offset: int = 0,
        *,
        sgl: bool = False,
    ) -> None:
        """Poison `region`, read into it, and raise CorruptionError unless it holds that write."""
        data = view(region, offset, blocks * self.block_size)
        pattern.poison(data)
        self.read(lba, blocks, region, offset, sgl=sgl)
        pattern.check(data, lba, self.block_size, write, f"read on {self.queue.name}")
