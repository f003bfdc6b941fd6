"""The device sources, and the launch shapes that suit an accelerator."""

from pathlib import Path
from typing import Any

from tutti_native.accel import VENDORS, Accelerator, Buffer, Compiler, Stream, u32, u64
from tutti_native.nvme.pattern import POISON
from tutti_native.submit._wire import ffi, lib

HERE = Path(__file__).resolve().parent
SOURCES = [HERE / f"{name}.cu" for name in ("submit", "work", "fence", "registers")]
SUBMIT, WORK, FENCE, REGISTERS = SOURCES
MAP_PAGE: int = lib.IO_MAP_PAGE
MAX_THREADS: int = lib.IO_MAX_THREADS


def precompile_host() -> None:
    """Put the HOST images in the cache, where a guest, which compiles slowly, will find them."""
    for source in SOURCES:
        Compiler(VENDORS["host"]).compile(source)


def packed(struct: str, **fields: object) -> bytes:
    """A structure of wire.h, with zeros in the fields that are not named."""
    made = ffi.new(f"struct {struct} *", fields)
    return bytes(ffi.buffer(made))


def unpacked(struct: str, buffer: Buffer) -> Any:
    """The contents of `buffer`, as an array of a structure of wire.h."""
    return ffi.from_buffer(f"struct {struct}[]", buffer.read())


def whole_pages(size: int) -> int:
    return -(-size // MAP_PAGE) * MAP_PAGE


class Work:
    """Launches the kernels of work.cu. Each strides over its data, so any shape is right."""

    def __init__(self, accel: Accelerator) -> None:
        self.module = accel.load(WORK)
        self.stream = accel.stream()
        # An emulated device thread is a whole CPU thread.
        self.blocks = 2 if accel.emulated else accel.attribute("MultiProcessorCount")
        self.threads = 2 if accel.emulated else MAX_THREADS

    def launch(
        self, name: str, stream: Stream, *arguments: Buffer | bytes, blocks: int = 0
    ) -> None:
        blocks = blocks or self.blocks
        self.module[name].launch(stream, blocks, self.threads, *arguments, u32(blocks))

    def set_bytes(self, memory: Buffer, byte: int) -> None:
        """Fill memory so that a drive sees it, and wait."""
        word = bytes([byte]) * 8
        self.launch("set_words", self.stream, memory, u64(memory.size // 8), word)
        self.stream.synchronize(what="a fill")

    def poison(self, memory: Buffer) -> None:
        """Before a read: a completion alone proves nothing."""
        self.set_bytes(memory, POISON)

    def close(self) -> None:
        self.module.close()
        self.stream.close()
