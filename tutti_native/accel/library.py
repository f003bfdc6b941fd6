"""Finding and loading a vendor's shared libraries."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tutti_native.accel import _accel
from tutti_native.accel._accel import ffi, lib
from tutti_native.accel.vendors import Vendor
from tutti_native.errors import SetupError

DRIVER_DIR_VARIABLE = "TUTTI_QUAL_DRIVER_DIR"


class MissingLibraryError(SetupError):
    """No file of a library exists where the vendor's software is looked for."""


class Library:
    """A loaded shared library. It is never unloaded: GPU runtimes do not survive that."""

    def __init__(self, name: str | Path, *, export: bool = False) -> None:
        flags = lib.RTLD_NOW | (lib.RTLD_GLOBAL if export else 0)
        self.name = str(name)
        self._handle = lib.dlopen(os.fsencode(name), flags)
        if not self._handle:
            reason = os.fsdecode(ffi.string(lib.dlerror()))
            absent = reason.startswith(f"{name}: cannot open shared object file")
            raise (MissingLibraryError if absent else SetupError)(f"cannot load {name}: {reason}")

    @classmethod
    def built_in(cls) -> "Library":
        return cls(_accel.__file__)

    def address(self, symbol: str) -> int:
        """Zero if the library lacks the symbol."""
        return int(ffi.cast("uintptr_t", lib.dlsym(self._handle, symbol.encode())))

    def function(self, symbol: str, parameters: str, result: str = "int") -> Any:
        """A callable that releases the GIL. Its types are C's own, with no structs."""
        if not (address := self.address(symbol)):
            raise SetupError(f"{self.name} has no {symbol}. Install a release that has it.")
        return ffi.cast(f"{result}(*)({parameters or 'void'})", address)

    def file_of(self, symbol: str) -> Path | None:
        """The file that the kernel really mapped for `symbol`."""
        address = self.address(symbol)
        return next((path for span, path in mapped_files() if address in span), None)


def mapped_files() -> list[tuple[range, Path]]:
    maps = os.fsdecode(Path("/proc/self/maps").read_bytes())
    found = re.findall(r"^(\w+)-(\w+) \S+ \S+ \S+ \S+ +(/.*)$", maps, re.MULTILINE)
    return [(range(int(start, 16), int(end, 16)), Path(path)) for start, end, path in found]


def sdk_roots(vendor: Vendor) -> list[Path]:
    """The SDK folders that exist: those the environment names, the usual ones, then wheels."""
    named = [os.environ.get(variable) for variable in vendor.root_variables]
    wheels = [Path(folder, wheel) for folder in sys.path if folder for wheel in vendor.wheels]
    roots = [Path(root).absolute() for root in (*named, *vendor.roots, *wheels) if root]
    return [root for root in dict.fromkeys(roots) if os.path.isdir(root)]


def find_library(vendor: Vendor, names: Sequence[str]) -> Library:
    """Load the first of `names` from the vendor's SDK roots, else from the system's path."""
    roots = sdk_roots(vendor)
    folders = [root / folder for root in roots for folder in ("lib64", "lib")]
    for path in (folder / name for folder in folders for name in names):
        if path.is_file():
            return Library(path)
    for name in names:
        try:
            return Library(name)
        except MissingLibraryError:
            continue
    raise MissingLibraryError(
        f"no {' or '.join(names)} in {''.join(f'{root}, ' for root in roots)}"
        f"the system's library path. Install the software from {vendor.maker}, "
        f"or set {vendor.root_variables[0]} to its folder."
    )


def private_driver_dir() -> Path | None:
    chosen = os.environ.get(DRIVER_DIR_VARIABLE)
    return Path(chosen).absolute() if chosen else None


def load_private_driver(vendor: Vendor) -> Library | None:
    """Load the driver library from the private folder, if one is named.

    Done before the runtime is loaded, this makes the runtime's own search find it by soname.
    """
    folder = private_driver_dir()
    if not folder or not vendor.driver_libraries:
        return None
    for name in vendor.driver_libraries:
        if (folder / name).is_file():
            return Library(folder / name, export=True)
    raise SetupError(
        f"{folder} holds no {' or '.join(vendor.driver_libraries)}. "
        f"Correct {DRIVER_DIR_VARIABLE}, or unset it to use the system's driver library."
    )


def confirm_private_driver(vendor: Vendor, driver: Library) -> None:
    """Refuse a process in which any other copy of the driver library is mapped."""
    wanted = Path(driver.name).resolve()
    stems = tuple(name.partition(".so")[0] + ".so" for name in vendor.driver_libraries)
    others = {path for _, path in mapped_files() if path.name.startswith(stems)} - {wanted}
    if others:
        raise SetupError(
            f"{min(others)} is mapped, but {DRIVER_DIR_VARIABLE} asks for {wanted}. "
            "Something loaded the system's driver library first: check LD_PRELOAD."
        )
