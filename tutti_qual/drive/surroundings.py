"""What the host knows of a drive, for its vendor: PCIe state and the kernel's messages."""

import json
import re
from collections.abc import Collection, Iterable

from tutti_native.errors import SetupError
from tutti_native.pci import Bdf
from tutti_qual.host.drives import attribute, describe
from tutti_qual.host.fabric import Function
from tutti_qual.host.kernel_log import KernelLog
from tutti_qual.host.links import chain_of

_ATTRIBUTES = (
    *("vendor", "device", "subsystem_vendor", "subsystem_device", "revision", "power_state"),
    *("current_link_speed", "current_link_width", "max_link_speed", "max_link_width"),
    *("aer_dev_correctable", "aer_dev_nonfatal", "aer_dev_fatal", "numa_node"),
)
# By their source, since a filesystem's messages about the same disk may name users' files.
_OF_STORAGE = re.compile(
    r"\[[ \d.]+\] (s?nvme|pci(?!_bus)|AER|DMAR|AMD-Vi|arm-smmu|\{\d+\}\[Hardware Error\]"
    r"|[\w/: ]+ error(, dev| on dev) s?nvme|block s?nvme)"
)
_ADDRESS = re.compile(r"\b[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]\b")
_DEVICE = re.compile(r"\b(s?nvme\d+)(?:(?:c\d+)?n\d+)?")
_MOST_LINES = 5000


def storage_lines(
    lines: Iterable[str], addresses: Collection[str], disks: Collection[str] = ()
) -> list[str]:
    """The messages of the NVMe, block and PCIe drivers, but for those about other functions.

    `disks` are the drive's own, since a multipath disk may bear another controller's number.
    """
    kept = []
    owners: dict[str, list[str]] = {}  # a controller's name passes from drive to drive
    for line in filter(_OF_STORAGE.match, lines):
        named = _ADDRESS.findall(line)
        if (device := _DEVICE.search(line)) and device[0] not in disks:
            named = owners[device[1]] = named or owners.get(device[1], [])
        if not named or any(each in addresses for each in named):
            kept.append(line)
    # A flood must push out neither how the trouble began nor how it ended.
    if (extra := len(kept) - _MOST_LINES) > 0:
        kept[_MOST_LINES // 2 : -_MOST_LINES // 2] = [f"({extra} lines are left out)"]
    return kept


def surroundings_of(bdf: Bdf) -> dict[str, bytes]:
    """Files by name. Nothing is sent to the controller, so they can be had from one that hangs."""
    chain = chain_of(Function(bdf.sysfs.resolve()))
    files, state = {}, {}
    for function in chain:
        facts = {name: attribute(function.path / name) for name in _ATTRIBUTES}
        state[str(function)] = {"driver": function.driver, **facts}
        try:
            files[f"pcie-config-{function}.bin"] = (function.path / "config").read_bytes()
        except OSError as error:
            state[str(function)]["config"] = f"cannot be read: {error.strerror}"
    files["pcie.json"] = json.dumps(state, indent=1).encode()
    try:
        with KernelLog(from_boot=True) as log:
            disks = [each.name for each in describe(bdf).namespaces]
            lines = storage_lines(log.text().splitlines(), state, disks)
    except (SetupError, OSError) as error:
        lines = [str(error)]
    return files | {"kernel.log": "".join(f"{line}\n" for line in lines).encode()}
