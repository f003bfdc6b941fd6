"""The CUDA driver calls and numbers that go beyond the vendor-neutral interface."""

import os
from collections.abc import Mapping
from typing import Any

from tutti_native.accel import Accelerator, AccelError, ffi
from tutti_native.accel.runtime import text_of
from tutti_native.accel.vendors import CUDA
from tutti_native.errors import QualError, SetupError

CALLS = {
    "cuDeviceGet": "int *, int",
    "cuDeviceGetAttribute": "int *, int, int",
    "cuGetErrorName": "int, char **",
    "cuModuleGetLoadingMode": "int *",
    "cuModuleGetGlobal_v2": "uint64_t *, size_t *, void *, char *",
    "cuLibraryLoadData": "void **, void *, int *, void **, unsigned, int *, void **, unsigned",
    "cuLibraryGetKernel": "void **, void *, char *",
    "cuFuncGetAttribute": "int *, int, void *",
    "cuFuncSetAttribute": "void *, int, int",
    "cuOccupancyMaxActiveBlocksPerMultiprocessor": "int *, void *, int, size_t",
    "cuCtxGetLimit": "size_t *, int",
    "cuCtxSetLimit": "int, size_t",
    "cuDeviceGetDevResource": "int, void *, int",
    "cuDevSmResourceSplitByCount": "void *, unsigned *, void *, void *, unsigned, unsigned",
    "cuDevResourceGenerateDesc": "void **, void *, unsigned",
    "cuGreenCtxCreate": "void **, void *, int, unsigned",
    "cuGreenCtxGetDevResource": "void *, void *, int",
    "cuGreenCtxStreamCreate": "void **, void *, unsigned, int",
    "cuGreenCtxDestroy": "void *",
    "cuTensorMapEncodeTiled": (
        "void *, int, uint32_t, void *, uint64_t *, uint64_t *, uint32_t *, uint32_t *, "
        "int, int, int, int"
    ),
}
# Each key is an expression over cuda.h, which is how the product's tests check it.
VALUES = {
    "CUDA_ERROR_NOT_FOUND": 500,
    "CUDA_ERROR_NOT_SUPPORTED": 801,
    "CU_MODULE_EAGER_LOADING": 1,
    "CU_STREAM_NON_BLOCKING": 1,
    "CU_LIMIT_STACK_SIZE": 0,
    "CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK": 12,
    "CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 97,
    "CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES": 1,
    "CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES": 3,
    "CU_FUNC_ATTRIBUTE_NUM_REGS": 4,
    "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES": 8,
    "CU_DEV_RESOURCE_TYPE_SM": 1,
    "CU_GREEN_CTX_DEFAULT_STREAM": 1,
    "sizeof(CUdevResource)": 144,
    "offsetof(CUdevResource, sm.smCount)": 96,
    "sizeof(CUtensorMap)": 128,
    "alignof(CUtensorMap)": 128,
    "CU_TENSOR_MAP_INTERLEAVE_NONE": 0,
    "CU_TENSOR_MAP_SWIZZLE_NONE": 0,
    "CU_TENSOR_MAP_L2_PROMOTION_L2_128B": 2,
    "CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE": 0,
}
LOADING_VARIABLE = "CUDA_MODULE_LOADING"


class RuleError(QualError):
    """A request that would hang or fail on the GPU, refused beforehand. `rule` names why."""

    def __init__(self, rule: str, text: str) -> None:
        super().__init__(f"{rule}: {text}")
        self.rule = rule


class UnsupportedError(QualError):
    """This driver or GPU lacks an optional feature."""


def require_eager(driver_is_eager: bool, environment: Mapping[str, str]) -> None:
    """Refuse any module loading but EAGER, which is fixed when the driver starts."""
    setting = environment.get(LOADING_VARIABLE)
    if setting != "EAGER":
        cause = f"{LOADING_VARIABLE} is {'unset' if setting is None else repr(setting)}"
    elif not driver_is_eager:
        cause = f"the driver was started before {LOADING_VARIABLE} was set"
    else:
        return
    raise SetupError(
        f"{cause}, so a kernel's first launch would wait behind every resident kernel. "
        f"Start this process with {LOADING_VARIABLE}=EAGER."
    )


class Driver:
    """libcuda, on an accelerator's device and primary context."""

    def __init__(self, accel: Accelerator) -> None:
        if accel.vendor is not CUDA:
            raise UnsupportedError(f"this needs NVIDIA's driver, and {accel} has none")
        self.accel = accel
        self.device = self.get("int", "cuDeviceGet", accel.index)

    def has(self, name: str) -> bool:
        return bool(self.accel.runtime.driver.address(name))

    def call(self, name: str, *arguments: Any) -> None:
        if not self.has(name):
            raise UnsupportedError(f"the installed driver has no {name}; a newer one does")
        self.accel.activate()
        function = self.accel.runtime.driver.function
        if code := function(name, CALLS[name])(*arguments):
            text = ffi.new("char **")
            function("cuGetErrorName", CALLS["cuGetErrorName"])(code, text)
            if code == VALUES["CUDA_ERROR_NOT_SUPPORTED"]:
                raise UnsupportedError(f"{self.accel} does not support {name}")
            raise AccelError(name, code, text_of(text[0]))

    def get(self, result_type: str, name: str, *arguments: Any) -> Any:
        """Make a call whose first parameter receives the result, and return that."""
        result = ffi.new(f"{result_type} *")
        self.call(name, result, *arguments)
        return result[0]

    def attribute(self, name: str) -> int:
        number = VALUES[f"CU_DEVICE_ATTRIBUTE_{name}"]
        return int(self.get("int", "cuDeviceGetAttribute", number, self.device))

    def loads_eagerly(self) -> bool:
        mode = int(self.get("int", "cuModuleGetLoadingMode"))
        return mode == VALUES["CU_MODULE_EAGER_LOADING"]

    def require_eager(self) -> None:
        require_eager(self.loads_eagerly(), os.environ)
