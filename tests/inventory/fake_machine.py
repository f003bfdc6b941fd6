"""A folder laid out like a machine's /sys, /proc and /dev."""

import os
import struct
from pathlib import Path

from tutti_qual.host.fabric import Fabric
from tutti_qual.host.machine import Machine

RELEASE = "6.8.0-45-generic"
ROOT_PORT = "pci0000:00/0000:00:01.0"
SWITCH = f"{ROOT_PORT}/0000:01:00.0"
DRIVE_PORT, GPU_PORT = f"{SWITCH}/0000:02:00.0", f"{SWITCH}/0000:02:01.0"
DRIVE, GPU = f"{DRIVE_PORT}/0000:03:00.0", f"{GPU_PORT}/0000:04:00.0"


def config_space(acs: int) -> bytes:
    """4 KiB, with an error-reporting capability that leads to an ACS one."""
    space = bytearray(4096)
    struct.pack_into("<I", space, 0x100, 0x148 << 20 | 1 << 16 | 0x01)
    struct.pack_into("<IHH", space, 0x148, 1 << 16 | 0x0D, 0x5F, acs)
    return bytes(space)


class FakeMachine:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.write("proc/sys/kernel/osrelease", RELEASE)
        self.write("sys/devices/system/node/online", "0-1")
        (root / "sys/bus/pci/devices").mkdir(parents=True)

    def write(self, relative: str, content: str | bytes) -> None:
        path = self.root / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(f"{content}\n".encode() if isinstance(content, str) else content)

    def link(self, relative: str, target: str) -> None:
        path = self.root / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(os.path.relpath(self.root / target, path.parent))

    def set(self, chain: str, **attributes: str | bytes) -> None:
        for name, content in attributes.items():
            self.write(f"sys/devices/{chain}/{name}", content)

    def function(self, chain: str, vendor: int, kind: int, node: int = 0, device: int = 1) -> None:
        """Adds a function, and any bridge above it that is not there yet."""
        parent, _, name = chain.rpartition("/")
        above = parent.rpartition("/")[2]
        if "." in above and not (self.root / "sys/bus/pci/devices" / above).exists():
            self.function(parent, 0x1000, 0x060400, node)
        self.write(f"sys/devices/{chain}/class", f"{kind:#08x}")
        self.set(chain, vendor=f"{vendor:#06x}", device=f"{device:#06x}", numa_node=str(node))
        self.set(chain, current_link_speed="16.0 GT/s PCIe", current_link_width="4")
        self.set(chain, max_link_speed="16.0 GT/s PCIe", max_link_width="4")
        self.set(chain, config=config_space(0x01))
        self.link(f"sys/bus/pci/devices/{name}", f"sys/devices/{chain}")

    def bind(self, chain: str, driver: str) -> None:
        self.link(f"sys/devices/{chain}/driver", f"sys/bus/pci/drivers/{driver}")

    def drive(self, chain: str, node: int = 0) -> None:
        self.function(chain, 0x144D, 0x010802, node)
        self.bind(chain, "nvme")
        self.set(f"{chain}/nvme/nvme0", serial="S64H0001    ", model="PM9A3  ", state="live")

    def gpu(self, chain: str, node: int = 0, vendor: int = 0x10DE, driver: str = "nvidia") -> None:
        self.function(chain, vendor, 0x030200, node)
        self.bind(chain, driver)

    def fabric(self) -> Fabric:
        return Fabric.scan(Machine(self.root))
