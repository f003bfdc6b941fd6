"""Where resident programs run: the whole GPU, or a green context with part of it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from tutti_native.accel import Accelerator, Stream, ffi
from tutti_native.cuda.driver import VALUES, Driver, RuleError, UnsupportedError
from tutti_native.cuda.rules import Limits, Residency
from tutti_native.resource import Resource

if TYPE_CHECKING:
    from tutti_native.cuda.program import Program

_MULTIPROCESSORS = VALUES["CU_DEV_RESOURCE_TYPE_SM"]
_STACK = VALUES["CU_LIMIT_STACK_SIZE"]


def _new_resource() -> Any:
    return ffi.new("uint64_t[]", VALUES["sizeof(CUdevResource)"] // 8)


class Context(Resource):
    """With `multiprocessors`, a green context of at least that many; `granted` says how many.

    Use one at a time on a device. Closing it stops and unloads its programs.
    """

    def __init__(self, accel: Accelerator, multiprocessors: int | None = None) -> None:
        self.accel, self.driver = accel, Driver(accel)
        self.driver.require_eager()
        self.limits = Limits(
            accel.attribute("MaxThreadsPerBlock"),
            self.driver.attribute("MAX_REGISTERS_PER_BLOCK"),
            self.driver.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        )
        # Measuring it loads a module, which cannot be done once a program runs.
        self.ticks_per_second = accel.ticks_per_second
        self.total = accel.attribute("MultiProcessorCount")
        self._undo = ExitStack()
        self._green = None if multiprocessors is None else self._make_green(multiprocessors)
        self.granted = self.total if self._green is None else self._count_green()
        self.residency = Residency(self.granted)
        self.programs: list[Program] = []
        accel.own(self)

    def __str__(self) -> str:
        kind = "the primary context" if self._green is None else "a green context"
        return f"{kind}, with {self.granted} of {self.total} multiprocessors"

    def _make_green(self, wanted: int) -> Any:
        if not 1 <= wanted <= self.total:
            raise RuleError("multiprocessors", f"{wanted} asked for, of {self.total}")
        driver, whole, part = self.driver, _new_resource(), _new_resource()
        driver.call("cuDeviceGetDevResource", driver.device, whole, _MULTIPROCESSORS)
        groups = ffi.new("unsigned *", 1)
        driver.call("cuDevSmResourceSplitByCount", part, groups, whole, ffi.NULL, 0, wanted)
        if not groups[0]:
            raise RuleError("multiprocessors", f"the driver can form no group of {wanted}")
        description = driver.get("void *", "cuDevResourceGenerateDesc", part, 1)
        flags = VALUES["CU_GREEN_CTX_DEFAULT_STREAM"]
        green = driver.get("void *", "cuGreenCtxCreate", description, driver.device, flags)
        self._undo.callback(driver.call, "cuGreenCtxDestroy", green)
        return green

    def _count_green(self) -> int:
        resource = _new_resource()
        self.driver.call("cuGreenCtxGetDevResource", self._green, resource, _MULTIPROCESSORS)
        offset = VALUES["offsetof(CUdevResource, sm.smCount)"]
        return int.from_bytes(ffi.buffer(resource)[offset : offset + 4], "little")

    def stream(self) -> Stream:
        """A non-blocking stream whose kernels use only this context's multiprocessors."""
        if self._green is None:
            return self._undo.enter_context(self.accel.stream())
        flags = VALUES["CU_STREAM_NON_BLOCKING"]
        handle = self.driver.get("void *", "cuGreenCtxStreamCreate", self._green, flags, 0)
        return self._undo.enter_context(Stream(self.accel, handle))

    def stack_limit(self) -> int:
        """Bytes of stack for each thread."""
        return int(self.driver.get("size_t", "cuCtxGetLimit", _STACK))

    def raise_stack_limit(self, size: int) -> None:
        """Make the limit at least `size`, until the context is closed."""
        self.residency.require_idle("raise the stack limit")
        if size > (before := self.stack_limit()):
            self.driver.call("cuCtxSetLimit", _STACK, size)
            self._undo.callback(self.driver.call, "cuCtxSetLimit", _STACK, before)

    def close(self) -> None:
        self.accel.disown(self)
        # Every flag is set before any wait, so that one failed program cannot keep another up.
        for program in self.programs:
            program.mailbox["stop"] = 1
        self.accel.synchronize()
        with self._undo:
            for program in list(self.programs):
                self.residency.release(program)
                self._undo.push(program)


@contextmanager
def smallest_context(accel: Accelerator) -> Iterator[Context | None]:
    """The smallest green context, or else the primary one. None on another vendor's device."""
    if accel.vendor.name != "cuda":
        yield None
        return
    try:
        context = Context(accel, 1)
    except UnsupportedError:
        context = Context(accel)
    with context:
        yield context
