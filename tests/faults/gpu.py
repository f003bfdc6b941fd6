"""Faults of a GPU or of the way to it, seeded in the calls that reach the stand-in's runtime."""

from functools import partialmethod

from tutti_native.accel import Accelerator, Buffer, Kernel
from tutti_native.nvme.pattern import POISON
from tutti_native.snvme import HOST_PAGE
from tutti_native.standin import ExportFault, StandinGpu
from tutti_native.submit import pinning


def gpu_buffer_moves_to_host(patch):
    def export(accel, memory):
        with StandinGpu() as gpu:
            return gpu.export(memory.address, ExportFault.IN_HOST_MEMORY)

    patch.setattr(pinning, "export", export)
    patch.setattr(pinning.Pinner, "__init__", partialmethod(pinning.Pinner.__init__, dmabuf=True))


def gpu_memory_reads_as_ones(patch):
    """What a drive gets from a root complex that answers no read of a peer."""
    real = Buffer.write

    def write(self, data, offset=0):
        real(self, data if data[0] == data[-1] == POISON else b"\xff" * len(data), offset)

    patch.setattr(Buffer, "write", write)


def _cut_off(patch, after):
    """But for the first few, a range of registers reads as ones and loses what is written."""
    real, registered = Accelerator.register, []

    def register(self, address, size, *, io=False):
        registered.append(address)
        if len(registered) <= after:
            return real(self, address, size, io=io)
        nowhere = self.pinned(size, HOST_PAGE)
        nowhere.fill(0xFF)
        return nowhere

    patch.setattr(Accelerator, "register", register)


def registers_read_as_ones(patch):
    _cut_off(patch, after=0)


def doorbell_writes_lost(patch):
    _cut_off(patch, after=1)


def kernel_stores_unseen(patch):
    """As without a fence, the drive fetches a buffer that a kernel's stores have not reached."""
    real = Kernel.launch

    def launch(self, *arguments, **options):
        if self.name != "fill":
            real(self, *arguments, **options)

    patch.setattr(Kernel, "launch", launch)


GPU_FAULTS = {
    seed.__name__.replace("_", "-"): seed
    for seed in (
        gpu_buffer_moves_to_host,
        gpu_memory_reads_as_ones,
        registers_read_as_ones,
        doorbell_writes_lost,
        kernel_stores_unseen,
    )
}
