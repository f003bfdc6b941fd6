"""One vendor's runtime, loaded into this process, under vendor-neutral names."""

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tutti_native.accel import calls
from tutti_native.accel._accel import ffi
from tutti_native.accel.constants import Constants
from tutti_native.accel.library import (
    Library,
    confirm_private_driver,
    find_library,
    load_private_driver,
)
from tutti_native.accel.vendors import Vendor
from tutti_native.errors import QualError, SetupError


class AccelError(QualError):
    """A runtime or driver call failed."""

    def __init__(self, call: str, code: int, text: str) -> None:
        super().__init__(f"{call} failed with {code}: {text}")
        self.call, self.code = call, code


def pointer(address: int) -> Any:
    """An address as a `void *` argument."""
    return ffi.cast("void *", address)


def address_of(cdata: Any) -> int:
    return int(ffi.cast("uintptr_t", cdata))


def text_of(cdata: Any) -> str:
    return str(ffi.string(cdata).decode(errors="replace")) if cdata else ""


def prepare_environment(vendor: Vendor) -> None:
    """Set the vendor's defaults. C threads read the environment unlocked, so call it early."""
    for variable, value in vendor.environment.items():
        os.environ.setdefault(variable, value)


class Runtime:
    """`status(NAME, ...)` returns a call's error code; `call(NAME, ...)` raises on failure."""

    def __init__(self, vendor: Vendor) -> None:
        self.vendor = vendor
        self._functions: dict[str, Any] = {}
        prepare_environment(vendor)
        self._private_driver = load_private_driver(vendor)
        self.library = (
            find_library(vendor, vendor.libraries) if vendor.libraries else Library.built_in()
        )
        own = vendor.abi_values.get(self.symbol("GetDeviceProperties") or "", {})
        self.constants = Constants(replace(vendor, values={**vendor.values, **own}))

    @cached_property
    def driver(self) -> Library:
        """The library with the module calls."""
        if not self.vendor.driver_libraries:
            return self.library
        if self._private_driver:
            return self._private_driver
        # By soname first: that is the copy the runtime uses, whatever an SDK folder holds.
        try:
            return Library(self.vendor.driver_libraries[0])
        except SetupError:
            return find_library(self.vendor, self.vendor.driver_libraries)

    @property
    def emulated(self) -> bool:
        """Whether this is HOST, or a library that declares itself a stand-in."""
        return not self.vendor.libraries or bool(self.library.address("tutti_standin"))

    def _library_for(self, call: str) -> Library:
        return self.driver if calls.in_driver(self.vendor, call) else self.library

    def symbol(self, call: str) -> str | None:
        """The name under which the installed release exports `call`, if it does."""
        exported = self._library_for(call).address
        return next(filter(exported, calls.symbols(self.vendor, call)), None)

    def function(self, call: str) -> Any:
        if call not in self._functions:
            result, parameters = calls.signature(self.vendor, call)
            symbol = self.symbol(call) or calls.symbols(self.vendor, call)[0]
            self._functions[call] = self._library_for(call).function(symbol, parameters, result)
        return self._functions[call]

    def address(self, call: str) -> int:
        """The function's address, for C code that calls it itself."""
        return address_of(self.function(call))

    def file_of(self, call: str) -> Path | None:
        """The mapped file that serves `call`."""
        return self._library_for(call).file_of(self.symbol(call) or "")

    def status(self, call: str, *arguments: Any) -> int:
        if call == "MallocHost" and self.vendor.pinned_takes_flags:
            arguments = (*arguments, 0)
        return int(self.function(call)(*arguments))

    def call(self, call: str, *arguments: Any) -> None:
        self.check(call, self.status(call, *arguments))

    def check(self, call: str, code: int) -> None:
        if code:
            raise AccelError(self.symbol(call) or call, code, self._explain(call, code))

    def _explain(self, call: str, code: int) -> str:
        if not calls.in_driver(self.vendor, call):
            return text_of(self.function("GetErrorString")(code))
        symbol, text = f"{self.vendor.driver_prefix}GetErrorString", ffi.new("char **")
        if self.driver.address(symbol):
            self.driver.function(symbol, "int, char **")(code, text)
        return text_of(text[0]) or "no description"

    def device_count(self) -> int:
        """Starts the driver, and confirms that a private driver library is the one in use."""
        count = ffi.new("int *")
        code = self.status("GetDeviceCount", count)
        if self._private_driver:
            confirm_private_driver(self.vendor, self._private_driver)
        self.check("GetDeviceCount", code)
        return int(count[0])
