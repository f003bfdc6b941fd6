"""The child process of `detect.probe`: loads one vendor's runtime and prints what it finds."""

import contextlib
import json
import os
import sys
from dataclasses import asdict

from tutti_native.accel._accel import ffi
from tutti_native.accel.accelerator import Accelerator
from tutti_native.accel.detect import Found, Probe
from tutti_native.accel.library import MissingLibraryError
from tutti_native.accel.runtime import AccelError, Runtime
from tutti_native.accel.vendors import Vendor, vendor_named
from tutti_native.errors import QualError, SetupError

_OLD_OR_NO_DRIVER = 35


def _foreign_maker(accel: Accelerator) -> int | None:
    """The PCI vendor id of a device that only answers to this vendor's library names."""
    if accel.bdf and accel.vendor.pci_vendor:
        with contextlib.suppress(OSError):
            maker = int((accel.bdf.sysfs / "vendor").read_text(), 16)
            return None if maker == accel.vendor.pci_vendor else maker
    return None


def _has_driver(runtime: Runtime) -> bool:
    version, call = ffi.new("int *"), f"{runtime.vendor.prefix}DriverGetVersion"
    with contextlib.suppress(SetupError):
        runtime.library.function(call, "int *")(version)
    try:
        return bool(version[0] or runtime.driver)
    except SetupError:
        return False


def _list_devices(runtime: Runtime) -> Probe:
    name = runtime.vendor.name
    try:
        count = runtime.device_count()
    except AccelError as error:
        usual = runtime.vendor.no_gpu_errors
        if error.code == _OLD_OR_NO_DRIVER and usual and _has_driver(runtime):
            cure = "Update the driver, or use an older runtime"
            return Probe(name, problem=f"{error}. {cure}", broken=True)
        return Probe(name, problem=str(error), broken=bool(usual) and error.code not in usual)
    devices = []
    for index in range(count):
        accel = Accelerator(runtime, index)
        if (maker := _foreign_maker(accel)) is not None:
            return Probe(name, problem=f"{accel.bdf} is another maker's (PCI vendor {maker:#06x})")
        devices.append(Found(index, accel.name, str(accel.bdf) if accel.bdf else None))
    return Probe(name, tuple(devices), "" if devices else "its runtime sees no device")


def survey(vendor: Vendor) -> Probe:
    try:
        return _list_devices(Runtime(vendor))
    except MissingLibraryError as error:
        return Probe(vendor.name, problem=str(error))
    except QualError as error:
        return Probe(vendor.name, problem=str(error), broken=True)


if __name__ == "__main__":
    # Runtimes print to standard output, so the answer goes out on a descriptor of its own.
    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)
        json.dump(asdict(survey(vendor_named(sys.argv[1]))), answer)
