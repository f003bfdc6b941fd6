"""Making and checking data on the device, in the pattern that the CPU tests use."""

import struct
from typing import Any

from tutti_native.accel import Stream
from tutti_native.errors import DATA_CORRUPTION, QualError
from tutti_native.nvme import pattern
from tutti_native.submit._wire import ffi
from tutti_native.submit.batch import Batch
from tutti_native.submit.kernels import packed, unpacked
from tutti_native.submit.volume import IoBuffer, Volume

_WORDS = 1 << 64


class WrongData(QualError):
    category = DATA_CORRUPTION


class Contents:
    """Fills and verifies the part of a buffer that a batch moves.

    Each word tells its offset in the volume and its `write`, a `pattern.new_write()`.
    """

    def __init__(self, volume: Volume, blocks: int = 0) -> None:
        self._volume, self._blocks = volume, blocks
        self._total = volume.undo.enter_context(
            volume.accel.zeros(ffi.sizeof("struct io_mismatch"))
        )
        self._streams: set[Stream] = set()
        self._expected_bytes = 0

    def fill(
        self, batch: Batch, buffer: IoBuffer, write: int, stream: Stream, shift: int = 0
    ) -> None:
        what = _describe(batch, buffer, write, shift)
        self._volume.work.launch("fill", stream, what, blocks=self._blocks)

    def verify(
        self, batch: Batch, buffer: IoBuffer, write: int, stream: Stream, shift: int = 0
    ) -> None:
        """Queue a check of every byte, which leaves poison behind. `finish` has the answer."""
        what = _describe(batch, buffer, write, shift)
        self._volume.work.launch("verify", stream, what, self._total, blocks=self._blocks)
        self._streams.add(stream)
        self._expected_bytes += batch.size

    def finish(self) -> int:
        """Wait for the checks, and return how many bytes they covered. Raises WrongData."""
        while self._streams:
            self._streams.pop().synchronize(what="the check of the data")
        totals = unpacked("io_mismatch", self._total)
        total, expected = totals[0], self._expected_bytes
        self._total.fill(0)
        self._expected_bytes = 0
        if total.wrong_words:
            raise WrongData(self._explain(total))
        if total.checked_bytes != expected:
            raise QualError(
                f"{self._volume.accel} checked {total.checked_bytes} of {expected} bytes. "
                "Test its primitives: the thread indexes or TUTTI_ATOMIC_ADD are wrong."
            )
        return expected

    def _explain(self, total: Any) -> str:
        first, second = struct.unpack_from("<QQ", pattern.make(512, 0, 512, total.write))
        step = (second - first) % _WORDS
        origin = (total.found - first) * pow(step, -1, _WORDS) % _WORDS * 8
        if total.found.to_bytes(8, "little") == bytes([pattern.POISON]) * 8:
            cause = "it is poison: the data never arrived"
        elif origin < self._volume.capacity:
            cause = f"it is misplaced, from offset {origin}"
        else:
            cause = "it is corrupt, stale or was never written"
        names = ", ".join(drive.name for drive in self._volume.drives)
        return (
            f"{total.wrong_words} of {total.checked_bytes // 8} words read from {names} are wrong. "
            f"The one at offset {total.offset} is {total.found:#018x}, not "
            f"{(first + total.offset // 8 * step) % _WORDS:#018x}; {cause}."
        )


def _describe(batch: Batch, buffer: IoBuffer, write: int, shift: int) -> bytes:
    if batch.reach > buffer.memory.size or not batch.word_aligned:
        raise ValueError(
            f"patterns need 8-byte aligned requests within {buffer.memory.size} bytes of buffer"
        )
    return packed(
        "io_contents",
        requests=batch.requests.address,
        buffer=buffer.memory.address,
        shift=shift,
        write=write,
        count=batch.count,
    )
