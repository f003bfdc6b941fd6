"""A resident kernel, with its stream, mailbox and scratch memory."""

from contextlib import ExitStack

from tutti_native.accel import AccelError, Buffer, Module, ffi, u64
from tutti_native.cuda.context import Context
from tutti_native.cuda.driver import VALUES, RuleError
from tutti_native.cuda.mailbox import Mailbox
from tutti_native.cuda.rules import Shape, require_abi, require_cubin
from tutti_native.resource import Resource
from tutti_native.waiting import wait_until

ABI_GLOBAL = "tutti_resident_abi"
ABI_VERSION = 1


class Program(Resource):
    """Loads the kernel `entry` of a cubin built on resident.cuh, and checks that it can launch."""

    def __init__(
        self, context: Context, cubin: bytes, entry: str, shape: Shape, scratch_bytes: int = 4096
    ) -> None:
        self._context, self._driver, self.entry, self.shape = context, context.driver, entry, shape
        context.residency.require_idle(f"load {entry}")
        require_cubin(cubin)
        shape.check(context.limits)
        with ExitStack() as undo:
            self._module = undo.enter_context(Module(context.accel, cubin, [entry]))
            self._kernel = self._module[entry]
            require_abi(entry, self.read_global(ABI_GLOBAL), ABI_VERSION)
            self.registers = self._attribute("NUM_REGS")
            self.local_bytes = self._attribute("LOCAL_SIZE_BYTES")
            self.occupancy = self._prepare_shape()
            # A launch that had to grow the stack would wait for every running kernel.
            context.raise_stack_limit(self.local_bytes)
            self.scratch = undo.enter_context(context.accel.malloc(scratch_bytes))
            self.mailbox = undo.enter_context(Mailbox(context.accel))
            self._stream = undo.enter_context(context.stream())
            self._undo = undo.pop_all()
        context.programs.append(self)

    def __str__(self) -> str:
        return self.entry

    def _attribute(self, name: str) -> int:
        number = VALUES[f"CU_FUNC_ATTRIBUTE_{name}"]
        return int(self._driver.get("int", "cuFuncGetAttribute", number, self._kernel.handle))

    def _prepare_shape(self) -> int:
        """Returns how many blocks of this shape one multiprocessor holds."""
        shape, kernel, static = (
            self.shape,
            self._kernel.handle,
            self._attribute("SHARED_SIZE_BYTES"),
        )
        shape.check(self._context.limits, self.registers, static)
        if shape.needs_opt_in(static):
            limit = VALUES["CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES"]
            self._driver.call("cuFuncSetAttribute", kernel, limit, shape.shared_bytes)
        occupancy = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
        return int(self._driver.get("int", occupancy, kernel, shape.threads, shape.shared_bytes))

    def read_global(self, name: str) -> bytes | None:
        """The bytes of a module's global variable, or None if it has no such one."""
        self._context.residency.require_idle(f"read the global {name}")
        address, size = ffi.new("uint64_t *"), ffi.new("size_t *")
        module = self._module.handle
        try:
            self._driver.call("cuModuleGetGlobal_v2", address, size, module, name.encode())
        except AccelError as error:
            if error.code == VALUES["CUDA_ERROR_NOT_FOUND"]:
                return None
            raise
        return Buffer(self._context.accel, address[0], size[0]).read()

    def start(self, time_limit: float, *arguments: bytes) -> None:
        """Zero the scratch and launch. The kernel ends by itself after `time_limit` seconds.

        It gets any `arguments` after the three that every resident kernel has.
        """
        if not 0 < time_limit < float("inf"):
            raise RuleError("time limit", f"{time_limit} is not a positive number of seconds")
        shape, ticks = self.shape, u64(int(time_limit * self._context.ticks_per_second))
        self._context.residency.admit(self, shape.blocks, self.occupancy)
        with ExitStack() as undo:
            undo.callback(self._context.residency.release, self)
            self.mailbox.clear()
            # By a copy: a fill is a kernel, and resident ones may have left it no room.
            self.scratch.write(bytes(self.scratch.size))
            self._kernel.launch(
                self._stream,
                shape.blocks,
                shape.threads,
                self.mailbox.buffer,
                self.scratch,
                ticks,
                *arguments,
                shared_bytes=shape.shared_bytes,
            )
            undo.pop_all()

    def running(self) -> bool:
        return not self._stream.done()

    def wait_ready(self, timeout: float = 10) -> None:
        """Wait for the kernel to set its mailbox's `ready`."""
        wait_until(lambda: self.mailbox["ready"], timeout, f"{self} to say that it is ready")

    def stop(self, timeout: float = 30) -> None:
        """Set the stop flag and wait. Until this is called, the program counts as running."""
        self.mailbox["stop"] = 1
        self._stream.synchronize(timeout, f"{self} to obey its stop flag")
        self._context.residency.release(self)

    def close(self) -> None:
        if self in self._context.programs:
            self._context.residency.require_idle(f"unload {self} or free its memory")
            self._context.programs.remove(self)
            self._undo.close()
