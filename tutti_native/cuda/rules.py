"""The arithmetic of launch shapes and residency. None of it needs a GPU."""

from dataclasses import dataclass
from fractions import Fraction

from tutti_native.cuda.driver import RuleError

WARP = 32
MAX_THREAD_REGISTERS = 255
SHARED_WITHOUT_OPT_IN = 48 * 1024
# A thread gets registers in eights, and a block gets them for whole fours of warps, since the
# register file is split among four schedulers. NVIDIA's cuda_occupancy.h has both figures.
_REGISTER_UNIT = 8
_WARP_UNIT = 4


def _round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit


@dataclass(frozen=True)
class Limits:
    """What one block may use, as the device reports it."""

    threads: int
    registers: int
    shared_bytes: int  # after opting in


@dataclass(frozen=True)
class Shape:
    warps: int = 1
    blocks: int = 1
    shared_bytes: int = 0  # dynamic

    @property
    def threads(self) -> int:
        return WARP * self.warps

    def needs_opt_in(self, static_shared: int = 0) -> bool:
        return self.shared_bytes + static_shared > SHARED_WITHOUT_OPT_IN

    def registers(self, per_thread: int) -> int:
        """What a block takes from the register file."""
        return _round_up(per_thread, _REGISTER_UNIT) * _round_up(self.warps, _WARP_UNIT) * WARP

    def register_cap(self, limits: Limits) -> int | None:
        """The most registers a thread may use for one block to fit. None if any number fits."""
        self.check(limits)
        if self.registers(MAX_THREAD_REGISTERS) <= limits.registers:
            return None
        return limits.registers // self.registers(_REGISTER_UNIT) * _REGISTER_UNIT

    def check(self, limits: Limits, registers: int = 0, static_shared: int = 0) -> None:
        """Refuse a shape that cannot launch, given the kernel's own needs if they are known."""
        if self.warps < 1 or self.blocks < 1 or self.shared_bytes < 0:
            raise RuleError("shape", f"{self} needs a warp, a block and no negative size")
        if self.threads > limits.threads:
            raise RuleError(
                "threads",
                f"{self.warps} warps are {self.threads} threads, and a block holds "
                f"{limits.threads}. Use at most {limits.threads // WARP} warps.",
            )
        if self.shared_bytes + static_shared > limits.shared_bytes:
            raise RuleError(
                "shared memory",
                f"{self.shared_bytes} dynamic and {static_shared} static bytes exceed the "
                f"block's {limits.shared_bytes}. Ask for less.",
            )
        if self.registers(registers) > limits.registers:
            raise RuleError(
                "registers",
                f"{self.warps} warps at {registers} a thread take {self.registers(registers)} of "
                f"the block's {limits.registers}. Link with a cap of {self.register_cap(limits)}.",
            )


class Residency:
    """The programs that are running, and the one budget that they share.

    A program with B blocks on each multiprocessor, of a kernel whose occupancy is N, takes B/N
    of it. A block that does not fit would wait for a resident one to end, which is never.
    """

    def __init__(self, multiprocessors: int) -> None:
        self._multiprocessors = multiprocessors
        self._shares: dict[object, Fraction] = {}

    @property
    def used(self) -> Fraction:
        return sum(self._shares.values(), Fraction(0))

    def admit(self, program: object, blocks: int, occupancy: int) -> None:
        if program in self._shares:
            raise RuleError("running", f"{program} is already running. Stop it first.")
        each = -(-blocks // self._multiprocessors)
        if occupancy < 1 or self.used + Fraction(each, occupancy) > 1:
            raise RuleError(
                "residency",
                f"{program} puts {each} of its {blocks} blocks on a multiprocessor that holds "
                f"{occupancy}, and running programs use {float(self.used):.0%} of each. "
                "Use fewer or smaller blocks, or stop a program.",
            )
        self._shares[program] = Fraction(each, occupancy)

    def release(self, program: object) -> None:
        self._shares.pop(program, None)

    def require_idle(self, action: str) -> None:
        """Refuse what the driver would hold back until every kernel has ended."""
        if self._shares:
            running = ", ".join(map(str, self._shares))
            raise RuleError("running", f"cannot {action} while {running} runs. Stop it first.")


def require_cubin(image: bytes) -> None:
    """Refuse PTX and fat binaries, which would make the driver compile."""
    cuda_machine = (190).to_bytes(2, "little")  # EM_CUDA
    if image[:4] != b"\x7fELF" or image[18:20] != cuda_machine:
        raise RuleError("cubin", "only a cubin may be loaded. Make one with jitlink.link().")


def require_abi(name: str, found: bytes | None, expected: int) -> None:
    """`found` is the content of the module's version global, if it has one."""
    if found is None or len(found) != 4:
        raise RuleError("ABI", f"{name} has no 32-bit version global. Include cuda/resident.cuh.")
    if (version := int.from_bytes(found, "little")) != expected:
        raise RuleError("ABI", f"{name} has version {version}, not {expected}. Rebuild it.")
