"""The facts by which hosts are compared, read from a made-up machine."""

import pytest

from tests.inventory.fake_machine import DRIVE, DRIVE_PORT, GPU, SWITCH, FakeMachine, config_space
from tutti_native.pci import Bdf
from tutti_qual.host.doctor.finding import Scope
from tutti_qual.host.doctor.traits import read_traits
from tutti_qual.host.machine import Machine
from tutti_qual.inventory.model import Host
from tutti_qual.reports.differences import study
from tutti_qual.reports.model import HostRecord, RunRecord

DEVICES, CONTROLLER = "sys/devices", f"sys/devices/{DRIVE}/nvme/nvme0"
INFORMATION = "proc/driver/nvidia/gpus/0000:04:00.0/information"
GOVERNOR = "sys/devices/system/cpu/cpufreq/policy{}/scaling_governor"


def facts_of(root, n, change):
    """All that holds `n` differs from host to host, and means nothing."""
    machine = FakeMachine(root / str(n))
    machine.drive(DRIVE)
    machine.gpu(GPU)
    machine.write("sys/module/nvidia/version", "550.90")
    machine.link("sys/bus/pci/drivers/nvidia/module", "sys/module/nvidia")
    files = {
        "proc/cmdline": f"BOOT_IMAGE=/v root=UUID={n} ip=10.0.0.{n} iscsi_password=x{n} iommu=pt",
        "proc/meminfo": f"MemTotal:       {528_000_000 + 4000 * n} kB",
        "proc/cpuinfo": f"processor\t: 0\nmodel name\t: EPYC\nmicrocode\t: 0xa\ncpu MHz\t: {n}",
        "sys/class/dmi/id/bios_version": "2.3",
        "sys/class/dmi/id/product_serial": f"P{n}",
        "sys/kernel/mm/transparent_hugepage/enabled": "always [madvise] never",
        GOVERNOR.format(0): "performance",
        GOVERNOR.format(1): "performance",
        f"{CONTROLLER}/serial": f"S{n}",
        f"{CONTROLLER}/firmware_rev": "F1  ",
        f"{CONTROLLER}/nvme0n1/size": "7501476528",
        f"{CONTROLLER}/nvme0n1/queue/logical_block_size": "512",
        f"{DEVICES}/{GPU}/current_link_speed": f"{2.5 * (n + 1)} GT/s PCIe",
        INFORMATION: f"Model: H100\nGPU UUID: GPU-{n}\nVideo BIOS: 96.00",
    }
    for path, content in (files | change).items():
        machine.write(path, content)
    return read_traits(Scope(Host("a"), machine=Machine(machine.root)), Bdf.parse("03:00.0"))


@pytest.mark.parametrize(
    ("path", "content", "names"),
    [
        ("proc/version", "", []),
        ("proc/sys/kernel/osrelease", "5.15.0", ["kernel"]),
        ("sys/class/dmi/id/bios_version", "2.1", ["bios"]),
        ("sys/module/nvidia/version", "535.1", ["gpu kernel driver"]),
        ("sys/module/nvidia_fs/version", "2.20", ["nvidia_fs module"]),
        (INFORMATION, "Model: H100\nVideo BIOS: 95.00", ["GPU firmware"]),
        (f"{CONTROLLER}/firmware_rev", "F0", ["drive firmware"]),
        (f"{CONTROLLER}/nvme0n1/queue/logical_block_size", "4096", ["drive block size"]),
        (f"{DEVICES}/{DRIVE}/current_link_speed", "8.0 GT/s PCIe", ["drive pcie link"]),
        (f"{DEVICES}/{GPU}/current_link_width", "2", ["GPU pcie link"]),
        (f"{DEVICES}/{SWITCH}/current_link_width", "1", ["drive pcie uplink", "GPU pcie uplink"]),
        (f"{DEVICES}/{GPU}/numa_node", "1", ["GPU numa node"]),
        (f"{DEVICES}/{DRIVE}/iommu_group/type", "DMA", ["drive iommu"]),
        (f"{DEVICES}/{DRIVE_PORT}/config", config_space(0x1D), ["drive acs"]),
        ("proc/cmdline", "root=/dev/md0 iommu=nopt", ["boot option iommu"]),
        ("proc/meminfo", "MemTotal: 495000000 kB", ["memory"]),
        (GOVERNOR.format(1), "powersave", ["cpu governor"]),
        ("sys/kernel/mm/transparent_hugepage/enabled", "[never]", ["transparent huge page mode"]),
    ],
    ids=lambda each: "" if isinstance(each, bytes) else None,
)
def test_a_real_difference_shows_and_noise_does_not(tmp_path, path, content, names):
    hosts = {
        str(n): HostRecord(str(n), 0, environment=facts_of(tmp_path, n, change))
        for n, change in enumerate([{}, {}, {path: content}])
    }
    found = study(RunRecord(0, True, hosts)).differences
    assert [[each.name for each in own] for own in found.values()] == [[], [], names]


def test_no_password_from_the_command_line_reaches_a_report(tmp_path):
    assert facts_of(tmp_path, 1, {})["boot options"] == "iommu=pt"


@pytest.mark.parametrize(
    ("change", "uuid"),
    [
        ({}, "GPU-1"),
        ({INFORMATION: "Model: H100\nGPU UUID: \t GPU-????????-????"}, None),
        ({INFORMATION: "", f"{DEVICES}/{GPU}/unique_id": "9246ab"}, "9246ab"),
    ],
)
def test_a_gpu_is_told_from_another_of_its_model(tmp_path, change, uuid):
    assert facts_of(tmp_path, 1, change).get("gpu 0000:04:00.0 uuid") == uuid
