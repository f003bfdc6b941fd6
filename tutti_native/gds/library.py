"""One vendor's GDS library, loaded into this process, under neutral names."""

import re
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tutti_native import traffic
from tutti_native.accel import VENDORS, Buffer
from tutti_native.accel.library import Library, find_library
from tutti_native.errors import SetupError
from tutti_native.gds import results
from tutti_native.gds._gds import ffi
from tutti_native.gds.flavours import ALIGNMENT, CALLS, CUFILE, FEATURES, Flavour, Version
from tutti_native.gds.log import Log
from tutti_native.resource import Resource

POSIX_FD = 1
NVME_BIT, NVME_P2PDMA_BIT = 4, 11
COMPATIBILITY_BIT = 1
P2PDMA_FLAG, C2C_FLAG = 1 << 0, 1 << 3
SHADOW_BUFFER, _GPU_PAGE = 1 << 20, 64 << 10
_DEFAULT_BATCH = 128
# A later release may fill in a larger structure than we know.
_ROOM = 1 << 16


@dataclass(frozen=True)
class Properties:
    nvme: bool  # through nvidia-fs
    nvme_p2pdma: bool
    compatibility_allowed: bool
    batch_size: int


class GdsLibrary:
    """The calls and their decoding. Loading needs no GPU."""

    def __init__(self, flavour: Flavour) -> None:
        self.flavour = flavour
        self.log = Log() if flavour is CUFILE else None
        vendor = VENDORS[flavour.profile]
        if flavour.needs_global_runtime:
            Library(find_library(vendor, vendor.libraries).name, export=True)
        self._library = find_library(vendor, flavour.files)
        self.path = self._library.file_of(self.symbol("Read"))
        self.emulated = bool(self._library.address("tutti_standin"))
        # Where the structure is unconfirmed, only its leading code is read. muFile's calls on a
        # stream return a negated code in its place.
        self._error_type = "struct gds_error" if flavour.last_code else "int"
        self._functions: dict[str, Any] = {}
        self.version = self._version()

    def __str__(self) -> str:
        return f"{self.flavour.name} {'.'.join(map(str, self.version))}".strip()

    def symbol(self, call: str) -> str:
        names = self.flavour.symbols.get(call, (self.flavour.name + call,))
        return next(filter(self._library.address, names), names[0])

    def exports(self, call: str) -> bool:
        return bool(self._library.address(self.symbol(call)))

    def function(self, call: str, signature: tuple[str, str] | None = None) -> Any:
        if call not in self._functions:
            if not self.exports(call):
                raise SetupError(
                    f"{self.path} has no {self.symbol(call)}. Install a later release."
                )
            result, parameters = signature or CALLS[call]
            result = self._error_type if result == "E" else result
            address = self._library.address(self.symbol(call))
            self._functions[call] = ffi.cast(f"{result}(*)({parameters or 'void'})", address)
        return self._functions[call]

    def call(self, call: str, *arguments: Any) -> None:
        """Make a call that returns the error structure, and raise GdsError if it failed."""
        error = self.function(call)(*arguments)
        codes = (abs(error),) if isinstance(error, int) else (error.code, error.driver_code)
        if codes[0]:
            raise results.code_error(self.flavour, self.symbol(call), *codes)

    def count(self, what: str, result: int, errno: int | None = None) -> int:
        """The bytes that a transfer moved. Raises GdsError if `result` is no count."""
        if result < 0:
            raise results.result_error(self.flavour, self.version, what, result, errno)
        traffic.add(result)
        return result

    def _version(self) -> Version:
        count = self.flavour.version_numbers
        if not count or not self.exports("GetVersion"):  # cuFile gained it after 1.7
            named = re.search(r"\.so\.(\d+)\.(\d+)", str(self.path))
            return (int(named[1]), int(named[2])) if count and named else ()
        numbers = ffi.new("int[]", count)
        self.function("GetVersion", ("E", ", ".join(["int *"] * count)))
        self.call("GetVersion", *(numbers + index for index in range(count)))
        return tuple(numbers) if count > 1 else (numbers[0] // 1000, numbers[0] % 1000 // 10)

    def has(self, feature: str) -> bool:
        """Whether this release has working `properties`, `batches`, `streams` or `statistics`."""
        since = self.flavour.features.get(feature)
        return since is not None and self.version >= since and self.exports(FEATURES[feature])

    def require(self, feature: str) -> None:
        if not self.has(feature):
            raise SetupError(f"{self} has no usable {feature}. Ask `has({feature!r})` first.")

    def fetch(self, call: str, structure: str) -> Any:
        """The structure that `call` fills in."""
        room, value = ffi.new("char[]", _ROOM), ffi.new(f"struct {structure} *")
        self.call(call, room)
        ffi.memmove(value, room, ffi.sizeof(value[0]))
        return value


class Driver(Resource):
    """An open library. Closing it releases the files and buffers still registered.

    A thread must have activated the accelerator before it registers or transfers anything.
    """

    def __init__(self, library: GdsLibrary) -> None:
        self.library = library
        self._owned: dict[int, Resource] = {}
        self._registered: dict[int, int] = {}  # size by base
        library.call("DriverOpen")
        self._open = True
        self._is_abandoned = False

    def properties(self) -> Properties | None:
        """None where the library does not tell."""
        if not self.library.has("properties"):
            return None
        structure = f"gds_{self.library.flavour.name.lower()}_properties"
        try:
            found = self.library.fetch("DriverGetProperties", structure)
        except results.GdsError as error:
            if error.code == results.INTERNAL_ERROR:  # hipFile's way to say "not implemented"
                return None
            raise
        return Properties(
            bool(found.status >> NVME_BIT & 1),
            bool(found.status >> NVME_P2PDMA_BIT & 1) or self._has_p2p_flag(),
            bool(found.control >> COMPATIBILITY_BIT & 1),
            found.batch_size,
        )

    def _has_p2p_flag(self) -> bool:
        """From cuFile 1.16 this replaces the status bit."""
        flags = ffi.new("int *")
        with suppress(SetupError, results.GdsError):
            self.library.call("DriverGetP2PFlags", NVME_BIT, flags)
        return bool(flags[0] & (P2PDMA_FLAG | C2C_FLAG))

    @cached_property
    def largest_batch_entry(self) -> int | None:
        """In bytes, where the library has a limit."""
        since, properties = self.library.flavour.small_batches_before, self.properties()
        if since and properties and not properties.compatibility_allowed:
            return SHADOW_BUFFER - _GPU_PAGE
        return SHADOW_BUFFER if self.library.version < since else None

    @property
    def largest_batch(self) -> int:
        properties = self.properties()
        return (properties and properties.batch_size) or _DEFAULT_BATCH

    def bounce_pool(self) -> dict[int, int]:
        """How many buffers of each size in bytes a batch may bounce through. Empty: no limit."""
        pool, properties = self.library.flavour.bounce_pool, self.properties()
        if not pool or (properties and not properties.compatibility_allowed):
            return {}
        sizes, counts = ffi.new("size_t[]", len(pool)), ffi.new("size_t[]", len(pool))
        with suppress(SetupError, results.GdsError):  # an older release cannot be asked
            self.library.call("GetParameterPosixPoolSlabArray", sizes, counts, len(pool))
            pool = dict(zip(sizes, counts, strict=True))
        return {kib << 10: count for kib, count in pool.items()}

    def register_file(self, fd: int) -> "File":
        """The caller keeps the fd, and closes it after the result."""
        return File(self, fd)

    def register_buffer(self, buffer: Buffer) -> "Registration":
        """Close the result before the buffer: freeing registered memory can deadlock nvidia-fs."""
        return Registration(self, buffer)

    def can_register(self, buffer: Buffer) -> bool:
        limit = self.library.flavour.largest_registration
        aligned = not (buffer.address | buffer.size) % ALIGNMENT
        return limit is None or (aligned and buffer.size <= limit)

    def base_of(self, buffer: Buffer) -> tuple[Any, int]:
        """The base and offset to pass. A library knows a registered buffer by its base alone."""
        address = buffer.address
        for base, size in self._registered.items():
            if base <= address and address + buffer.size <= base + size:
                return ffi.cast("void *", base), address - base
        return ffi.cast("void *", address), 0

    def batch_base_of(self, buffer: Buffer) -> tuple[Any, int]:
        """As `base_of`. cuFile holds the offset from a base in use to the same limit."""
        base, skip = self.base_of(buffer)
        limit = self.largest_batch_entry
        is_near = not limit or skip + buffer.size <= limit
        return (base, skip) if is_near else (ffi.cast("void *", buffer.address), 0)

    def own(self, resource: Resource) -> None:
        self._owned[id(resource)] = resource

    def disown(self, resource: Resource) -> bool:
        """False the second time, so that each resource is released once."""
        return self._owned.pop(id(resource), None) is not None

    def abandon(self) -> None:
        """Keep all that is registered, because a transfer that never ended may still use it."""
        self._is_abandoned = True

    def release_all(self) -> None:
        if self._is_abandoned:
            return
        with ExitStack() as closing:
            for resource in list(self._owned.values()):
                closing.callback(resource.close)

    def close(self) -> None:
        if self._open and not self._is_abandoned:
            self._open = False
            self.release_all()
            self.library.call("DriverClose")


class Registration(Resource):
    """A buffer that the library has pinned."""

    def __init__(self, driver: Driver, buffer: Buffer) -> None:
        if not driver.can_register(buffer):
            raise ValueError(
                f"{driver.library} registers only whole pages, and at most "
                f"{driver.library.flavour.largest_registration} bytes"
            )
        self._driver, self._base = driver, buffer.address
        driver.library.call("BufRegister", ffi.cast("void *", self._base), buffer.size, 0)
        # Replaced, not changed: other threads may be searching it.
        driver._registered = {**driver._registered, self._base: buffer.size}
        driver.own(self)

    def close(self) -> None:
        driver = self._driver
        if driver.disown(self):
            driver._registered = {k: v for k, v in driver._registered.items() if k != self._base}
            driver.library.call("BufDeregister", ffi.cast("void *", self._base))


class File(Resource):
    """A registered fd. Transfers cover all of `buffer`, so pass a `part` of it for less.

    They are not ordered with any stream, and return the bytes moved, which may be fewer.
    """

    def __init__(self, driver: Driver, fd: int) -> None:
        descriptor, handle = ffi.new("struct gds_descriptor *"), ffi.new("void **")
        descriptor.type, descriptor.handle.fd = POSIX_FD, fd
        driver.library.call("HandleRegister", handle, descriptor)
        self._driver, self._handle = driver, handle[0]
        self._descriptor = descriptor  # muFile's handle points into it
        driver.own(self)

    @property
    def handle(self) -> Any:
        if self._handle is None:
            raise ValueError("the file is no longer registered")
        return self._handle

    def read(self, buffer: Buffer, offset: int) -> int:
        return self._transfer("Read", buffer, offset)

    def write(self, buffer: Buffer, offset: int) -> int:
        return self._transfer("Write", buffer, offset)

    def _transfer(self, call: str, buffer: Buffer, offset: int) -> int:
        library = self._driver.library
        function, (base, skip) = library.function(call), self._driver.base_of(buffer)
        ffi.errno = 0
        moved: int = function(self.handle, base, buffer.size, offset, skip)
        if moved >= 0:
            return moved
        errno = ffi.errno
        what = f"{library.symbol(call)} of {buffer.size} bytes at {offset}"
        return library.count(what, moved, errno)

    def close(self) -> None:
        if self._driver.disown(self):
            handle, self._handle = self._handle, None
            self._driver.library.function("HandleDeregister")(handle)
