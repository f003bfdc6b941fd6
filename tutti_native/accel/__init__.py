"""One interface to CUDA, HIP, MUSA and MACA devices, and to HOST, which runs kernels on the CPU.

The names load on first use, so that reading the table in `vendors` stays cheap.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tutti_native.accel._accel import ffi as ffi
    from tutti_native.accel.accelerator import Accelerator as Accelerator
    from tutti_native.accel.compiler import CompileError as CompileError
    from tutti_native.accel.compiler import Compiler as Compiler
    from tutti_native.accel.kernels import Kernel as Kernel
    from tutti_native.accel.kernels import Module as Module
    from tutti_native.accel.kernels import u32 as u32
    from tutti_native.accel.kernels import u64 as u64
    from tutti_native.accel.memory import Buffer as Buffer
    from tutti_native.accel.runtime import AccelError as AccelError
    from tutti_native.accel.runtime import Runtime as Runtime
    from tutti_native.accel.runtime import pointer as pointer
    from tutti_native.accel.streams import Event as Event
    from tutti_native.accel.streams import Stream as Stream
    from tutti_native.accel.vendors import VENDORS as VENDORS
    from tutti_native.accel.vendors import Vendor as Vendor
else:
    _EXPORTS = {
        "_accel": ("ffi",),
        "accelerator": ("Accelerator",),
        "compiler": ("CompileError", "Compiler"),
        "kernels": ("Kernel", "Module", "u32", "u64"),
        "memory": ("Buffer",),
        "runtime": ("AccelError", "Runtime", "pointer"),
        "streams": ("Event", "Stream"),
        "vendors": ("VENDORS", "Vendor"),
    }

    def __getattr__(name):
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
