"""Which findings bear on what a host is being qualified for."""

import re
from collections.abc import Collection, Iterable
from enum import Enum

from tutti_qual.host.doctor.finding import Finding


class Use(Enum):
    """What a test does with a host, and the checks that bear on that."""

    HOST = ("expect",)  # any use of its hardware
    DRIVE = ("drive", "IOMMU", "PCIe link")
    MODULE = (
        "headers",
        "module loading",
        "huge pages",
        "vermagic",
        "module loaded",
        "module current",
        "queue cap",
    )
    GPU = ("GPU driver", "IOMMU", "PCIe link")
    PEER = ("ACS", "peer memory")  # a drive reaches a GPU's memory through snvme
    GDS = ("GDS",)


def result_id(check: str, gpu_index: int | None = None) -> str:
    name = f"doctor::{check.lower().replace(' ', '-')}"
    return name if gpu_index is None else f"{name}[gpu{gpu_index}]"


def about(findings: Iterable[Finding], addresses: Collection[str]) -> list[Finding]:
    """Those that are about one of these PCI functions, or about no function at all."""
    subjects = ((each, re.match(r"\w+:\w\w:\w\w\.\d", each.subject)) for each in findings)
    return [each for each, address in subjects if not address or address[0] in addresses]
