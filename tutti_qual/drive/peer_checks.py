"""Holds snvme to its contract with the VM's stand-in GPU driver."""

from typing import TYPE_CHECKING

from tutti_native.errors import KERNEL_DEFECT, QualError

if TYPE_CHECKING:
    from tutti_native.standin import Counters


class PeerMemoryError(QualError):
    """snvme broke its contract with the GPU driver."""

    category = KERNEL_DEFECT


def judge(before: "Counters", after: "Counters") -> None:
    """Raise if the stand-in saw more pins, DMA mappings or misuse than there were."""
    meanings = {
        "pins": "pin(s) of device memory left behind",
        "dma_mappings": "DMA mapping(s) of device memory left behind",
        "misuse": "call(s) at which the real driver would warn, hang or crash (see the kernel log)",
    }
    growth = {text: getattr(after, name) - getattr(before, name) for name, text in meanings.items()}
    if found := [f"{count} {text}" for text, count in growth.items() if count > 0]:
        raise PeerMemoryError(f"the stand-in GPU driver counted {', '.join(found)}")
