"""Device memory as a dma-buf, which Linux drivers of any vendor can import."""

from tutti_native.accel._accel import ffi
from tutti_native.accel.accelerator import Accelerator
from tutti_native.accel.memory import Buffer
from tutti_native.accel.runtime import pointer
from tutti_native.errors import SetupError
from tutti_native.resource import DmaBuf

CUDA_EXPORT = "cuMemGetHandleForAddressRange"
CUDA_PARAMETERS = "void *, uint64_t, size_t, int, uint64_t"
CUDA_HANDLE_TYPE = 1  # CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD


def export(accel: Accelerator, memory: Buffer) -> DmaBuf:
    """`memory` is whole host pages of device memory."""
    symbol, driver = accel.vendor.dmabuf_export, accel.runtime.driver
    if not symbol or not driver.address(symbol):
        cure = f": it has no {symbol}. Install a newer one" if symbol else ""
        raise SetupError(f"the runtime of {accel} cannot export memory as a dma-buf{cure}.")
    fd, offset = ffi.new("int *"), ffi.new("uint64_t *")
    accel.activate()
    if symbol == CUDA_EXPORT:
        # With no flags: an H200 refuses the one that asks for a PCIe mapping.
        call = driver.function(symbol, CUDA_PARAMETERS)
        code = call(fd, memory.address, memory.size, CUDA_HANDLE_TYPE, 0)
        needs = "NVIDIA's open kernel modules, and a data-centre or workstation GPU"
    else:
        # ROCm exports the whole allocation, and says where the range lies in it.
        call = driver.function(symbol, "void *, size_t, int *, uint64_t *")
        code = call(pointer(memory.address), memory.size, fd, offset)
        needs = "an amdgpu from Linux 6.4 or ROCm 5.6, or later"
    if code:
        raise SetupError(
            f"{accel} did not export {memory.size} bytes as a dma-buf: {symbol} failed with "
            f"{code}. It needs {needs}."
        )
    return DmaBuf(int(fd[0]), int(offset[0]))
