"""One device of any profile."""

import os
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from tutti_native.accel._accel import ffi
from tutti_native.accel.compiler import Compiler, kernels_in
from tutti_native.accel.kernels import Module, u32, u64
from tutti_native.accel.memory import Buffer
from tutti_native.accel.runtime import AccelError, Runtime, address_of, pointer, text_of
from tutti_native.accel.streams import WAIT_SECONDS, Event, Stream
from tutti_native.accel.vendors import HOST, Vendor, vendor_named
from tutti_native.device import DEVICE_DIR
from tutti_native.errors import DeadlineError, QualError, SetupError
from tutti_native.pci import Bdf
from tutti_native.resource import Resource

ARCH_VARIABLE = "TUTTI_QUAL_DEVICE_ARCH"
# Larger than any vendor's properties or pointer attributes.
STRUCT_BYTES = 4096
R = TypeVar("R", bound=Resource)

# Every runtime keeps the current device per thread.
_current = threading.local()
# Memory that a device may still write, after a wait for it ran out.
_abandoned: list[object] = []


class Accelerator(Resource):
    """Makes buffers, streams, events and modules. Closing it releases those still open.

    `primitives` replaces our primitives header in everything that it compiles.
    """

    def __init__(
        self, profile: str | Runtime = "host", index: int = 0, primitives: Path | None = None
    ) -> None:
        self.runtime = Runtime(vendor_named(profile)) if isinstance(profile, str) else profile
        self.vendor: Vendor = self.runtime.vendor
        self.index = index
        self.primitives = primitives
        self._owned: dict[int, Resource] = {}
        self._is_abandoned = False
        count = self.runtime.device_count()
        if not 0 <= index < count:
            raise SetupError(
                f"there is no {self}: the runtime sees {count}. "
                "Correct --gpu or the inventory, and check the visible-devices variable."
            )
        self.activate()

    def __str__(self) -> str:
        return f"{self.vendor.name} device {self.index}"

    @property
    def emulated(self) -> bool:
        return self.runtime.emulated

    def activate(self) -> None:
        """Make this the calling thread's device. `call` and `status` do so when needed."""
        self.runtime.call("SetDevice", self.index)
        _current.accel = self

    def status(self, call: str, *arguments: Any) -> int:
        if getattr(_current, "accel", None) is not self:
            self.activate()
        return self.runtime.status(call, *arguments)

    def call(self, call: str, *arguments: Any) -> None:
        self.runtime.check(call, self.status(call, *arguments))

    def create(self, call: str, *arguments: Any) -> Any:
        """Make a call whose first parameter receives a pointer or handle, and return that."""
        made = ffi.new("void **")
        self.call(call, made, *arguments)
        return made[0]

    def attribute(self, name: str) -> int:
        """A device attribute by CUDA's name, such as `WarpSize` or `MultiProcessorCount`."""
        value = ffi.new("int *")
        self.call("DeviceGetAttribute", value, self.runtime.constants[f"DevAttr{name}"], self.index)
        return int(value[0])

    def _property_text(self, field: str) -> str:
        properties = ffi.new("char[]", STRUCT_BYTES)
        self.call("GetDeviceProperties", properties, self.index)
        return text_of(properties + self.runtime.constants[f"properties.{field}"])

    @cached_property
    def name(self) -> str:
        return self._property_text("name")

    @cached_property
    def bdf(self) -> Bdf | None:
        """The PCI address, if the device has one."""
        text = ffi.new("char[]", 64)
        if self.status("DeviceGetPCIBusId", text, len(text), self.index):
            return None
        return Bdf.parse(text_of(text))

    @cached_property
    def arch(self) -> str:
        """What the compiler calls this device."""
        pattern = self.vendor.toolchain.arch
        if pattern and (chosen := os.environ.get(ARCH_VARIABLE)):
            return chosen
        if "{major}" in pattern:
            major, minor = (self.attribute(f"ComputeCapability{end}") for end in ("Major", "Minor"))
            return pattern.format(major=major, minor=minor)
        if "{arch_name}" in pattern:
            return pattern.format(arch_name=self._property_text("arch_name"))
        return pattern

    def free_bytes(self) -> int:
        free, total = ffi.new("size_t *"), ffi.new("size_t *")
        self.call("MemGetInfo", free, total)
        return int(free[0])

    def _allocate(self, call: str, size: int, align: int) -> tuple[int, int]:
        if size < 1 or align < 1:
            raise ValueError(f"cannot allocate {size} bytes aligned to {align}")
        base = address_of(self.create(call, size + align - 1))
        return base, base + -base % align

    def malloc(self, size: int, align: int = 1) -> Buffer:
        """Device memory, with any contents."""
        base, start = self._allocate("Malloc", size, align)
        return Buffer(self, start, size, release=lambda: self.call("Free", pointer(base)))

    def zeros(self, size: int, align: int = 1) -> Buffer:
        buffer = self.malloc(size, align)
        buffer.fill(0)
        return buffer

    def upload(self, data: bytes | bytearray | memoryview) -> Buffer:
        buffer = self.malloc(memoryview(data).nbytes)
        buffer.write(data)
        return buffer

    def pinned(self, size: int, align: int = 1) -> Buffer:
        """Zeroed host memory that kernels can address too."""
        base, start = self._allocate("MallocHost", size, align)
        buffer = self._map(start, size, "FreeHost", base)
        buffer.fill(0)
        return buffer

    def register(self, host_address: int, size: int, *, io: bool = False) -> Buffer:
        """Let kernels address the caller's memory. With `io` it is a device's registers."""
        constants = self.runtime.constants
        flags = constants["HostRegisterMapped"] | (constants["HostRegisterIoMemory"] if io else 0)
        self.call("HostRegister", pointer(host_address), size, flags)
        return self._map(host_address, size, "HostUnregister", host_address)

    def _map(self, host_address: int, size: int, undo: str, base: int) -> Buffer:
        try:
            address = address_of(self.create("HostGetDevicePointer", pointer(host_address), 0))
        except AccelError:
            self.status(undo, pointer(base))
            raise
        return Buffer(self, address, size, host_address, lambda: self.call(undo, pointer(base)))

    def priority_range(self) -> tuple[int, int]:
        """The numbers of the least and the most urgent stream priority."""
        least, greatest = ffi.new("int *"), ffi.new("int *")
        self.call("DeviceGetStreamPriorityRange", least, greatest)
        return least[0], greatest[0]

    def stream(self, priority: int | None = None) -> Stream:
        flags = self.runtime.constants["StreamNonBlocking"]
        if priority is None:
            return Stream(self, self.create("StreamCreateWithFlags", flags))
        return Stream(self, self.create("StreamCreateWithPriority", flags, priority))

    def event(self, *, timing: bool = True) -> Event:
        flags = 0 if timing else self.runtime.constants["EventDisableTiming"]
        return Event(self, self.create("EventCreateWithFlags", flags))

    @cached_property
    def copy_stream(self) -> Stream:
        """Carries `Buffer.read` and its like: the default stream would not order with ours."""
        return self.stream()

    def copy_now(self, to: int, source: int, size: int, keep: object = None) -> None:
        """Copy and wait. `keep` owns the host's end, and is kept for good if the wait runs out."""
        self.copy_stream.copy_raw(to, source, size)
        try:
            self.copy_stream.synchronize(what="a copy")
        except DeadlineError:
            _abandoned.append(keep)
            raise

    @property
    def compiler(self) -> Compiler:
        on_cpus = self.vendor.toolchain is HOST.toolchain  # as the VM's stand-in is, too
        return Compiler(HOST if on_cpus else self.vendor, self.arch, self.primitives)

    def load(
        self, source: Path, defines: Mapping[str, object] | None = None, flags: Sequence[str] = ()
    ) -> Module:
        """Compile a device source, or find it in the cache, and load all its kernels."""
        return Module(self, self.compiler.compile(source, defines, flags), kernels_in(source))

    @cached_property
    def ticks_per_second(self) -> float:
        """The rate of TUTTI_CLOCK64. The first use runs a kernel, so ask before starting any."""
        if self.vendor.ticks_per_second and not self.primitives:
            return self.vendor.ticks_per_second
        with self.load(DEVICE_DIR / "clock.cu") as module, self.pinned(4) as ended:
            stream, ticks = self.copy_stream, 1 << 12
            while True:
                start = stream.record()
                module["last_for"].launch(stream, 1, 1, u64(ticks), ended)
                end = stream.record()
                end.synchronize(what="the clock's calibration")
                if ended.read() == u32(0):
                    raise QualError(f"TUTTI_CLOCK64 stands still on {self}: no wait could end.")
                # Long enough to dwarf the launch, even if a busy host delays an event.
                if (seconds := end.seconds_since(start)) > 0.02 and ticks >= 1 << 20:
                    return ticks / seconds
                ticks *= 4

    def ticks(self, seconds: float) -> int:
        """A time limit for `tutti::Deadline`."""
        return int(seconds * self.ticks_per_second)

    def own(self, resource: R) -> R:
        """Close `resource` with this accelerator, newest first, once the streams are idle."""
        self._owned[id(resource)] = resource
        return resource

    def disown(self, resource: Resource) -> None:
        self._owned.pop(id(resource), None)

    def synchronize(self, timeout: float = WAIT_SECONDS) -> None:
        """Wait until this object's streams are idle. Work that failed is over too."""
        deadline = time.monotonic() + timeout
        for stream in [each for each in self._owned.values() if isinstance(each, Stream)]:
            with suppress(AccelError):
                stream.synchronize(max(deadline - time.monotonic(), 0), "running kernels to end")

    def abandon(self) -> None:
        """Make `close` free nothing, because a transfer that never ended may still use it."""
        self._is_abandoned = True

    def close(self) -> None:
        """If a kernel is stuck this raises and frees nothing, since a free would hang."""
        if self._is_abandoned:
            return
        self.synchronize()
        self.__dict__.pop("copy_stream", None)
        with ExitStack() as closing:
            for resource in self._owned.values():
                closing.callback(resource.close)
        self._owned.clear()
