"""What the doctor finds of drives and GPUs that are there, and cannot be used as they are."""

import pytest

from tests.inventory.fake_machine import DRIVE, GPU, SWITCH
from tests.inventory.test_doctor import change, kallsyms, troubles
from tutti_native.nvme.formats import Format
from tutti_qual.host.doctor import drive

CONTROLLER = f"sys/devices/{DRIVE}/nvme/nvme0"


@pytest.mark.parametrize(
    ("metadata", "disks", "expected"),
    [
        ({1: 0, 2: 0}, (1, 2), {}),
        ({1: 64}, (1,), {"namespace 1": "warning: namespace 1 is formatted with 64 bytes"}),
        ({1: 0, 2: 8}, (1, 2), {}),
        ({2: 0, 3: 0}, (2, 3), {"namespace 2": "warning: its first namespace is number 2"}),
        ({1: 0, 3: 0}, (1,), {"namespace 3": "problem: namespace 3 exists and may hold data"}),
        ({}, (), {"namespaces": "problem: it shows no namespace"}),
    ],
)
def test_each_namespace_needs_a_disk_and_the_first_a_plain_format(
    healthy, monkeypatch, metadata, disks, expected
):
    formats = [Format(nsid, 512, size) for nsid, size in metadata.items()]
    monkeypatch.setattr(drive, "formats_of", lambda _: formats)
    change(healthy, {f"{CONTROLLER}/nvme0c0n{n}/nsid": str(n) for n in disks})
    healthy.write("sys/block/loop0/size", "0")
    found = troubles(healthy)
    assert list(found) == [f"drive 0000:03:00.0 {subject}" for subject in expected]
    assert all(map(str.startswith, found.values(), expected.values()))


def test_without_root_the_format_is_read_from_sysfs(healthy):
    healthy.set(f"{DRIVE}/nvme/nvme0/nvme0n1", nsid="1", metadata_bytes="8")
    assert "8 bytes of metadata" in troubles(healthy)["drive 0000:03:00.0 namespace 1"]


@pytest.mark.parametrize(
    ("chain", "check"), [(DRIVE, "drive"), (GPU, "GPU driver"), (SWITCH, "PCIe link")]
)
def test_a_device_that_reads_as_all_ones_is_a_problem(healthy, chain, check):
    address = chain.rpartition("/")[2]
    healthy.set(chain, config=b"\xff" * 64)
    assert troubles(healthy)[f"{check} {address}"].startswith(f"problem: {address} no longer")


def test_a_virtual_functions_ids_are_all_ones_and_it_is_sound(healthy):
    healthy.set(GPU, config=b"\xff" * 4 + bytes(60))
    assert troubles(healthy) == {}


@pytest.mark.parametrize(
    ("mib", "memory_mib", "warns"), [(512, None, True), (16384, None, False), (4096, 4080, False)]
)
def test_a_bar_that_hides_most_of_the_memory_is_a_warning(healthy, mib, memory_mib, warns):
    bars = [(0xB4000000, 16), (1 << 45, mib), (0, 0)]
    rows = [f"{start:#x} {max(start + (size << 20) - 1, 0):#x} 0x0" for start, size in bars]
    healthy.set(GPU, resource="\n".join(rows))
    if memory_mib:
        healthy.set(GPU, mem_info_vram_total=str(memory_mib << 20))
    assert (f"has {mib} MiB" in troubles(healthy).get("GPU driver 0000:04:00.0 BAR", "")) == warns


@pytest.mark.parametrize(
    ("files", "status"),
    [
        ({"run/nvidia-fabricmanager/nv-fabricmanager.pid": "77"}, "problem"),
        ({"proc/77/comm": "nv-fabricmanage", "proc/77/cmdline": b""}, "problem"),
        ({"proc/77/comm": "nv-fabricmanage", "proc/77/cmdline": "nv-fabricmanager"}, ""),
        ({"proc/1/comm": "bash"}, "warning"),
    ],
)
def test_nvswitches_need_a_running_fabric_manager(healthy, files, status):
    healthy.function("pci0000:00/0000:00:07.0", 0x10DE, 0x068000)
    change(healthy, {"proc/1/comm": "systemd", **files})
    assert troubles(healthy).get("GPU driver Fabric Manager", "").partition(":")[0] == status


@pytest.mark.parametrize(
    ("release", "version", "status"),
    [
        ("6.1.0-37-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.140-1", "problem"),
        ("6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1", "warning"),
        ("5.15.160", "", "problem"),
        ("5.14.0-284.el9.x86_64", "", "warning"),
    ],
)
def test_plain_exports_are_a_problem_from_the_update_that_refuses_them(
    healthy, release, version, status
):
    files = {"proc/sys/kernel/osrelease": release, "proc/version": version}
    change(healthy, {**files, "proc/kallsyms": kallsyms("T")})
    assert troubles(healthy)["peer memory NVIDIA"].startswith(status)


def test_driver_managed_memory_has_no_peer_memory(healthy):
    healthy.write("proc/driver/nvidia/params", 'CoherentGPUMemoryMode: "driver"')
    assert troubles(healthy)["peer memory memory mode"].startswith("problem")
