"""The guest's virtual hardware, as QEMU arguments and as targets.

No text from an inventory reaches a QEMU option: only numbers, and files named by descriptor.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tutti_native.errors import SetupError
from tutti_native.pci import Bdf
from tutti_qual.inventory.model import Target, Vm, VmDrive
from tutti_qual.vm.qemu import Qemu

DEFAULT_DRIVES = (
    VmDrive(block_size=4096, size_mib=12 * 1024),
    # More than 2^32 blocks. Only small ones keep its sparse file within ext4's 16 TiB.
    VmDrive(size_mib=(2048 + 64) * 1024),
    VmDrive(multipath=True, namespaces=2),
    VmDrive(shadow_doorbells=True),
)
# snvme asks a controller for one queue per possible CPU, and users get what the kernel leaves.
POSSIBLE_CPUS = 64
# As on a server, a bus address needs more than 32 bits. The BAR is too large to fit below 4 GiB,
# and costs only what is touched.
_LOW_MEMORY_MIB = 256
# The firmware pads each port of a switch by 512 MiB, and would misalign a larger second BAR.
_GPU_BAR_MIB = {1: 2048, 2: 512}  # by the number of GPUs
_BURST_FACTOR = 4
_DRIVE_MEMORY_MIB = 64  # what the kernel sets aside for the requests of one drive's queues
# The first drives sit on the root bus. Each later one has a root port, eight of which share a slot,
# and the firmware numbers their buses from 1.
_SLOTS, _PORT_SLOTS = range(4, 0x18), (0x1B, 0x1C, 0x1E)
_MOST_DRIVES = len(_SLOTS) + 8 * len(_PORT_SLOTS)

# With `switches`, the first four drives are, from the GPU: on its switch, on its root complex,
# on its NUMA node, and remote. The firmware numbers buses depth first from each bus_nr.
_FABRIC = (
    "pxb-pcie,id=rc0,bus_nr=0x40,numa_node=0,bus=pcie.0,addr=0x18",
    "pxb-pcie,id=rc1,bus_nr=0x60,numa_node=0,bus=pcie.0,addr=0x19",
    "pxb-pcie,id=rc2,bus_nr=0x80,numa_node=1,bus=pcie.0,addr=0x1a",
    "pcie-root-port,id=uplink,bus=rc0,addr=0,chassis=1",
    "x3130-upstream,id=switch,bus=uplink",
    "xio3130-downstream,id=port0,bus=switch,addr=0,chassis=2",
    "xio3130-downstream,id=gpuport0,bus=switch,addr=1,chassis=3",
    "pcie-root-port,id=port1,bus=rc0,addr=1,chassis=4",
    "pcie-root-port,id=port2,bus=rc1,addr=0,chassis=5",
    "pcie-root-port,id=port3,bus=rc2,addr=0,chassis=6",
)
# With two GPUs, each node has a switch that holds one of them and two of the first four drives.
_TWO_SWITCHES = tuple(
    device
    for node, bus in enumerate((0x40, 0x80))
    for device in (
        f"pxb-pcie,id=rc{node},bus_nr={bus},numa_node={node},bus=pcie.0,addr={0x18 + node:#x}",
        f"pcie-root-port,id=uplink{node},bus=rc{node},addr=0,chassis={4 * node + 1}",
        f"x3130-upstream,id=switch{node},bus=uplink{node}",
        *(
            f"xio3130-downstream,id={port},bus=switch{node},addr={at},chassis={4 * node + at + 2}"
            for at, port in enumerate([f"port{2 * node}", f"port{2 * node + 1}", f"gpuport{node}"])
        ),
    )
)
_FABRICS = {1: _FABRIC, 2: _TWO_SWITCHES}  # by the number of GPUs, as are the drives' buses
_FABRIC_BUSES = {1: (0x43, 0x45, 0x61, 0x81), 2: (0x43, 0x44, 0x83, 0x84)}

# The switch of the drives that have a `switch_port`, on a root complex of its own.
_SWITCH_BUS = 0xC0
_SWITCH = (
    f"pxb-pcie,id=peerrc,bus_nr={_SWITCH_BUS},bus=pcie.0,addr=0x18",
    "pcie-root-port,id=peerlink,bus=peerrc,addr=0,chassis=100",
    "x3130-upstream,id=peerswitch,bus=peerlink",
)
_SWITCH_PORTS = 8

_BLKDEBUG = "driver=raw,file.driver=blkdebug,file.image.filename={file},file.inject-error.0."
_BACKENDS = {
    None: "driver=raw,file={file}",
    # Reads fail only after the first write, so that the guard can still inspect the drive.
    "read-error": _BLKDEBUG + "event=read_aio,file.inject-error.0.state=2,"
    "file.set-state.0.event=write_aio,file.set-state.0.new_state=2",
    "write-error": _BLKDEBUG + "event=write_aio,file.inject-error.0.iotype=write",
    # Each 4 KiB written holds the next write back for about a minute.
    "stall": "driver=raw,file={file},throttling.bps-write=64",
    "lost-writes": "driver=null-co,read-zeroes=on,size={size}",
}


@dataclass(frozen=True)
class Slot:
    """A drive and where it sits."""

    index: int
    drive: VmDrive
    target: Target
    placement: str
    second_port: str = ""  # its placement, on a dual-port drive


def slots(vm: Vm) -> list[Slot]:
    drives = vm.drives or DEFAULT_DRIVES
    if len(drives) > _MOST_DRIVES:
        raise SetupError(f"a VM holds {_MOST_DRIVES} drives at most. List fewer.")
    placed, switched = [], _switched(vm)
    buses = _FABRIC_BUSES[vm.gpus] if vm.switches else ()
    for index, drive in enumerate(drives):
        if drive.switch_port:
            bus = _SWITCH_BUS + 3 + switched.index(index)
            bdf, placement = Bdf(0, bus, 0, 0), f"bus=peerport{index}"
        elif index < len(buses):
            bdf, placement = Bdf(0, buses[index], 0, 0), f"bus=port{index}"
        elif index < len(_SLOTS):
            bdf = Bdf(0, 0, _SLOTS[index], 0)
            placement = f"bus=pcie.0,addr={bdf.slot:#x}"
        else:
            bdf, placement = Bdf(0, 1 + index - len(_SLOTS), 0, 0), f"bus=port{index}"
        target = Target(bdf, f"TQVM{index + 1:04}", scratch=True, limits=drive.limits)
        second_port = _second_port(drives[:index]) if drive.dual_port else ""
        placed.append(Slot(index, drive, target, placement, second_port))
    return placed


def _switched(vm: Vm) -> list[int]:
    """The indexes of the drives that have a `switch_port`, in the order of their ports."""
    found = [index for index, drive in enumerate(vm.drives) if drive.switch_port]
    if found and (vm.switches or len(found) > _SWITCH_PORTS):
        raise SetupError(
            f"`switch_port` is for at most {_SWITCH_PORTS} drives, in a VM without `switches`. "
            "Take one of them out."
        )
    return found


def redirecting_ports(vm: Vm) -> list[Bdf]:
    ports = enumerate(vm.drives[index].switch_port for index in _switched(vm))
    return [Bdf(0, _SWITCH_BUS + 2, port, 0) for port, kind in ports if kind == "redirecting"]


def _switch(vm: Vm) -> list[str]:
    """Of QEMU's ports only a root port has ACS, so those serve as the downstream ones."""
    ports = [
        f"pcie-root-port,id=peerport{index},bus=peerswitch,addr={port},chassis={101 + port},"
        "io-reserve=0,hotplug=off"
        for port, index in enumerate(_switched(vm))
    ]
    return [*_SWITCH, *ports] if ports else []


def _second_port(earlier: tuple[VmDrive, ...]) -> str:
    function = sum(drive.dual_port for drive in earlier)
    if function >= 8:
        raise SetupError("a VM holds 8 dual-port drives at most. List fewer.")
    return f"bus=pcie.0,addr=0x1d.{function},multifunction=on"


def has_kvm() -> bool:
    """Some cloud machines have the node but no hardware support, and their guests never boot."""
    if os.environ.get("TUTTI_QUAL_KVM") == "0" or not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return False
    return not {"vmx", "svm"}.isdisjoint(Path("/proc/cpuinfo").read_text().split())


def machine_arguments(vm: Vm, qemu: Qemu, new_image: Callable[[int], str]) -> list[str]:
    """Everything but the kernel and the guest's links. `new_image(size)` names an empty file."""
    machine = f"q35,sata=off,smbus=off,usb=off,max-ram-below-4g={_LOW_MEMORY_MIB}M"
    words = ["-machine", machine, "-m", str(_memory_mib(vm))]
    words += _processor_arguments(vm)
    words += ["-smp", f"{vm.cpus},maxcpus={max(vm.cpus, POSSIBLE_CPUS)}"]
    devices = ["intel-iommu,intremap=off"] if vm.iommu else []
    if vm.switches:
        words += _numa_arguments(vm)
        devices += _FABRICS[vm.gpus]
    for gpu in () if vm.lockdown else range(vm.gpus):  # lockdown keeps their driver from loading
        words += ["-object", f"memory-backend-ram,id=gpumem{gpu},size={_GPU_BAR_MIB[vm.gpus]}M"]
        place = f"gpuport{gpu}" if vm.switches else "pcie.0,addr=3"
        devices.append(f"ivshmem-plain,memdev=gpumem{gpu},bus={place}")
    devices += _switch(vm)
    devices += map(_root_port, range(len(_SLOTS), len(slots(vm))))
    for slot in slots(vm):
        devices += _controller(slot, qemu)
        for nsid in _nsids(slot.drive):
            words += ["-drive", _backend(slot, nsid, new_image)]
    return words + [word for device in devices for word in ("-device", device)]


def _memory_mib(vm: Vm) -> int:
    return vm.memory_mib + _DRIVE_MEMORY_MIB * max(0, len(vm.drives) - len(DEFAULT_DRIVES))


def _root_port(index: int) -> str:
    slot, function = divmod(index - len(_SLOTS), 8)
    return (
        f"pcie-root-port,id=port{index},bus=pcie.0,addr={_PORT_SLOTS[slot]:#x}.{function},"
        f"multifunction=on,chassis={index},io-reserve=0,hotplug=off"
    )


def _processor_arguments(vm: Vm) -> list[str]:
    if has_kvm():
        return ["-accel", "kvm", "-cpu", "max"]
    # Emulated CPUs that outnumber the free cores spin waiting for each other, at twice the cost.
    roomy = len(os.sched_getaffinity(0)) >= 2 * vm.cpus
    threads = "multi" if roomy or os.environ.get("TUTTI_QUAL_PARALLEL_CPUS") == "1" else "single"
    # With these two, Linux and libc copy and clear memory by `rep movsb` and `rep stosb`, which the
    # emulator does a byte at a time.
    features = "max,la57=off,erms=off,fsrm=off"
    # Under an AMD Zen, Linux lets peers reach each other through the root complex.
    features += ",family=23" * vm.iommu
    # Recent kernels count absent CPUs as possible only under a hypervisor that they know. They do
    # not know QEMU's emulator, but do find its VMware port, given this serial number and no flag.
    processor = ["-cpu", f"{features},hypervisor=off", "-smbios", "type=1,serial=VMware"]
    return ["-accel", f"tcg,thread={threads}", *processor]


def _numa_arguments(vm: Vm) -> list[str]:
    half = _memory_mib(vm) // 2
    nodes = ((half, "0"), (_memory_mib(vm) - half, f"1-{max(vm.cpus, POSSIBLE_CPUS) - 1}"))
    words = []
    for node, (size, cpus) in enumerate(nodes):
        words += ["-object", f"memory-backend-ram,id=node{node},size={size}M"]
        words += ["-numa", f"node,nodeid={node},memdev=node{node},cpus={cpus}"]
    return words


def _backend(slot: Slot, nsid: int, new_image: Callable[[int], str]) -> str:
    drive, size = slot.drive, slot.drive.size_mib << 20
    text = _BACKENDS[drive.fault].format(file=new_image(size), size=size)
    if drive.throttle_iops:
        text += f",throttling.iops-total={drive.throttle_iops}"
    if drive.throttle_iops and drive.throttle_burst_seconds:
        text += f",throttling.iops-total-max={drive.throttle_iops * _BURST_FACTOR}"
        text += f",throttling.iops-total-max-length={drive.throttle_burst_seconds}"
    if drive.throttle_mib_s:
        text += f",throttling.bps-total={drive.throttle_mib_s << 20}"
    if drive.throttle_group:
        text += f",throttling.group=shared{drive.throttle_group}"
    return f"if=none,id=disk{slot.index}n{nsid},cache=unsafe,discard=unmap,{text}"


def _controller(slot: Slot, qemu: Qemu) -> list[str]:
    drive, name = slot.drive, f"nvme{slot.index}"
    options = (
        f"serial={slot.target.serial},"
        f"max_ioqpairs={drive.queues},msix_qsize={drive.vectors},mdts={drive.mdts}"
    )
    if qemu.can_hide_shadow_doorbells:
        options += f",dbcs={'on' if drive.shadow_doorbells else 'off'}"
    options += ",ocp=on" * drive.ocp
    options += f",cmb_size_mb={drive.memory_buffer_mib}" * bool(drive.memory_buffer_mib)
    if drive.critical_warning:
        options += f",smart_critical_warning={drive.critical_warning}"
    devices = []
    if shared := drive.multipath or drive.dual_port:
        devices.append(f"nvme-subsys,id=subsys{slot.index}")
        options += f",subsys=subsys{slot.index}"
    devices.append(f"nvme,id={name},{slot.placement},{options}")
    if slot.second_port:
        devices.append(f"nvme,{slot.second_port},{options}")
    return devices + [
        f"nvme-ns,bus={name},nsid={nsid},drive=disk{slot.index}n{nsid},"
        f"shared={'on' if shared else 'off'},"
        f"logical_block_size={drive.block_size},physical_block_size={drive.block_size},"
        + _format(drive)
        for nsid in _nsids(drive)
    ]


def _nsids(drive: VmDrive) -> range:
    return range(drive.nsid, drive.nsid + drive.namespaces)


def _format(drive: VmDrive) -> str:
    text = f"ms={drive.metadata},mset={drive.extended:d},pi={drive.protection}"
    # Four to eight zones. Linux takes only a size that is a power of two.
    zone_size = 1 << (drive.size_mib << 20).bit_length() - 3
    return f"{text},zoned=on,zoned.zone_size={zone_size}" if drive.zoned else text
