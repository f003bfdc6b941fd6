"""What a host is built of and how it is set up, as the facts by which a run compares hosts.

A fact that cannot be read is left out. So is whatever changes by itself, or by a test's doing.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tutti_native.errors import SetupError
from tutti_native.pci import Bdf
from tutti_qual.host.doctor.finding import Scope
from tutti_qual.host.drives import attribute, entries
from tutti_qual.host.fabric import ACS_REDIRECTS, Fabric, Function, Link
from tutti_qual.host.machine import Machine
from tutti_qual.host.makeup import read_makeup
from tutti_qual.host.topology import Distance, route

Facts = Iterator[tuple[str, object]]

_SETTINGS = {
    "SMT": "sys/devices/system/cpu/smt/control",
    "cpu boost": "sys/devices/system/cpu/cpufreq/boost",
    "cpu idle driver": "sys/devices/system/cpu/cpuidle/current_driver",
    "cpu frequency driver": "sys/devices/system/cpu/cpufreq/policy0/scaling_driver",
    "transparent huge page mode": "sys/kernel/mm/transparent_hugepage/enabled",
    "NUMA balancing": "proc/sys/kernel/numa_balancing",
    "kernel lockdown": "sys/kernel/security/lockdown",
    "ASPM policy": "sys/module/pcie_aspm/parameters/policy",
    "nvme multipath": "sys/module/nvme_core/parameters/multipath",
    "nvme I/O timeout": "sys/module/nvme_core/parameters/io_timeout",
    "nvme power-saving latency": "sys/module/nvme_core/parameters/default_ps_max_latency_us",
    "nvme poll_queues": "sys/module/nvme/parameters/poll_queues",
}
# The rest of a command line names the host's disks and addresses, and may hold a password.
_BEARS_ON_IO = re.compile(
    r"iommu|smmu|pci|nvme|nvidia|nouveau|amdgpu|vfio|swiotlb|hugepage|numa|cpus|nohz|rcu_nocb|irq"
    r"|[cp]state|idle|smt|mitigations|spec(tre|_)|^(no)?pti$|kaslr|lockdown|sig_enforce|blacklist"
    r"|slub_debug|slab_debug|init_on_|acpi|preempt|clocksource|^tsc$|^mem(map|_encrypt)?$|selinux"
)
_AMD = "0x1002"


def read_traits(scope: Scope, target: Bdf | None) -> dict[str, str]:
    """Only `target`'s namespaces are looked at, since other workers may be changing theirs."""
    facts = dict(_of_the_host(scope.machine))
    with suppress(SetupError):  # a sandbox may have no sysfs
        facts.update(_of_the_devices(scope, target))
    return {key: str(value) for key, value in facts.items() if value not in (None, "")}


def _found(pattern: str, text: str | None) -> str | None:
    match = re.search(pattern, text or "", re.MULTILINE)
    return match[1] if match else None


def _choice(path: Path) -> str | None:
    """Of `always [madvise] never`, the one in brackets."""
    text = attribute(path)
    return _found(r"\[(.+?)\]", text) or text


def _of_the_host(machine: Machine) -> Facts:
    yield "kernel", machine.release
    yield "os", _found(r'^PRETTY_NAME="?([^"\n]+)', attribute(machine / "etc/os-release"))
    maker, name, serial, bios = (
        attribute(machine / f"sys/class/dmi/id/{each}")
        for each in ("sys_vendor", "product_name", "product_serial", "bios_version")
    )
    yield "product", " ".join(filter(None, [maker, name]))
    yield "product serial", serial
    yield "bios", bios
    cpus = attribute(machine / "proc/cpuinfo") or ""
    yield "cpu model", _found(r"^model name\s*: (.+)", cpus)
    yield "cpu microcode", _found(r"^microcode\s*: (.+)", cpus)
    yield "cpu threads", len(re.findall(r"(?m)^processor\s*:", cpus)) or None
    if memory := _found(r"^MemTotal:\s*(\d+) kB", attribute(machine / "proc/meminfo")):
        yield "memory", f"{int(memory) / (1 << 20):.2f} GiB"
    yield "numa nodes", attribute(machine / "sys/devices/system/node/online")
    if (line := attribute(machine / "proc/cmdline")) is not None:
        words = re.findall(r'(?:[^\s"]|"[^"]*")+', line.partition(" -- ")[0])
        kept = (word for word in words if _BEARS_ON_IO.search(word.partition("=")[0]))
        yield "boot options", " ".join(kept) or "none"
    policies = entries(machine / "sys/devices/system/cpu/cpufreq")
    governors = {attribute(each / "scaling_governor") for each in policies}
    yield "setting cpu governor", ", ".join(sorted(filter(None, governors)))
    for setting, path in _SETTINGS.items():
        yield f"setting {setting}", _choice(machine / path)
    if machine.has_module("nvidia"):
        is_open = "Open Kernel Module" in (attribute(machine / "proc/driver/nvidia/version") or "")
        yield "setting nvidia module flavour", "open" if is_open else "proprietary"
        for module in ("nvidia_fs", "nvidia_peermem"):
            version = attribute(machine / f"sys/module/{module}/version") or "loaded"
            yield f"setting {module} module", version if machine.has_module(module) else "absent"


def _of_the_devices(scope: Scope, target: Bdf | None) -> Facts:
    fabric = scope.fabric
    vendor = next((gpu.vendor for gpu in scope.host.gpus), None)
    gpus = {part.address: part for part in read_makeup(scope.machine, fabric, vendor).gpus}
    yield "drive addresses", ", ".join(map(str, fabric.drives)) or "none"
    yield "gpu addresses", ", ".join(gpus) or "none"
    for drive in fabric.drives:
        own = (*_of_a_drive(fabric, drive, drive.bdf == target), *_of_a_slot(drive))
        yield from ((f"{drive} {name}", value) for name, value in own)
    for gpu in fabric.gpus:
        if part := gpus.get(str(gpu)):
            facts = {"model": part.model, "firmware": part.firmware, "kernel driver": part.driver}
            facts["uuid"] = part.uuid
            facts["binding"] = gpu.driver or "no driver"
            facts["bar size"] = f"{size >> 20} MiB" if (size := gpu.largest_bar) else None
            for name, value in (*facts.items(), *_of_a_slot(gpu)):
                yield f"gpu {gpu} {name}", value


def _of_a_drive(fabric: Fabric, drive: Function, is_target: bool) -> Facts:
    distances = {route(fabric, drive, gpu).distance for gpu in fabric.gpus}
    yield "distance to a GPU", next((each.value for each in Distance if each in distances), None)
    if not (folder := drive.controller):
        return
    for name, file in (("model", "model"), ("serial", "serial"), ("firmware", "firmware_rev")):
        yield name, attribute(folder / file)
    if disks := [x for x in entries(folder) if is_target and attribute(x / "size")]:
        sectors = sum(int(attribute(disk / "size") or 0) for disk in disks)
        yield "capacity", f"{sectors * 512 / 1e9:.4g} GB"
        for name in ("logical_block_size", "write_cache", "scheduler"):
            values = {_choice(disk / "queue" / name) for disk in disks}
            label = name.removeprefix("logical_").replace("_", " ")
            yield label, ", ".join(sorted(filter(None, values)))


def _of_a_slot(device: Function) -> Facts:
    links = [_link(device, end) for end in device.link_ends]
    yield "pcie link", links[0]
    if links[0]:
        yield "pcie uplink", ", ".join(str(link or "unknown") for link in links[1:]) or "none"
    yield "numa node", device.numa_node
    mode = attribute(device.path / "iommu_group/type")
    yield "iommu", mode if (device.path / "iommu_group").exists() else "off"
    controls = [bridge.acs_control for bridge in device.bridges]
    if controls and None not in controls:
        yield "acs", "on" if any((each or 0) & ACS_REDIRECTS for each in controls) else "off"


def _link(device: Function, end: Function) -> Link | None:
    """An idle GPU slows its link, and AMD's also narrows it. There, what both ends offer counts."""
    now, best = end.link("current"), end.link("max")
    is_amd = not device.is_drive and attribute(device.path / "vendor") == _AMD
    if not now or device.is_drive or (end != device and not is_amd):
        return now
    if not best:
        return None
    port = (end.bridges[-1].link("max") if end.bridges else None) or best
    return Link(min(best.speed, port.speed), min(best.width, port.width) if is_amd else now.width)
