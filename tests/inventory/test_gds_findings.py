"""The doctor's GDS findings, on an imitation host."""

import pytest

from tests.inventory.fake_machine import DRIVE, GPU
from tests.inventory.test_doctor import change
from tutti_qual.cli import main
from tutti_qual.host.doctor.finding import Scope, Status
from tutti_qual.host.doctor.gds import preconditions
from tutti_qual.host.machine import Machine
from tutti_qual.inventory.model import Host

DISK = f"sys/devices/{DRIVE}/nvme/nvme0/nvme0n1"
MOUNTS, MODULE, UDEV = "proc/self/mountinfo", "sys/module/nvidia_fs", "run/udev/data/b259:1"
P2PDMA = {
    MODULE: None,
    "proc/kallsyms": "0 T pci_p2pdma_add_resource",
    "etc/cufile.json": '{ // stock\n"log": "a//b", /* c */ "properties": {"use_pci_p2pdma": true}}',
}
AMD = {f"sys/devices/{GPU}/vendor": "0x1002", UDEV: None}


@pytest.fixture
def host(fake, tmp_path):
    """Ready for cuFile, with `mount(...)` to remount its folder and `troubles()` to examine it."""
    folder = tmp_path.resolve() / "kv cache"
    folder.mkdir()

    def mount(filesystem):
        point = str(folder).replace(" ", r"\040")
        lines = [
            "1 0 8:1 / / rw - btrfs /dev/sda1 rw",
            f"2 1 0:9 / {point} rw - tmpfs covered rw",
            f"3 2 259:1 / {point} rw shared:1 - {filesystem}",
            f"4 1 0:8 / {point[:-2]} rw - tmpfs neighbour rw",
        ]
        fake.write(MOUNTS, "\n".join(lines))

    def troubles(**entry):
        scope = Scope(Host("a", **{"gds_dir": folder, **entry}), None, Machine(fake.root))
        found = preconditions(scope)
        return {each.subject: each.status.value for each in found if each.status is not Status.OK}

    fake.drive(DRIVE)
    fake.gpu(GPU)
    fake.link("sys/dev/block/259:1", f"{DISK}/nvme0n1p1")
    files = {f"{DISK}/nvme0n1p1/partition": "1", f"{DISK}/queue/logical_block_size": "4096"}
    change(fake, {**files, f"{MODULE}/refcnt": "0", UDEV: "E:ID_FS_USAGE=filesystem"})
    fake.write("proc/kallsyms", "0 T start_kernel")
    mount("ext4 /dev/nvme0n1p1 rw,data=ordered")
    fake.mount, fake.troubles = mount, troubles
    return fake


NO_ROUTE = {"nvidia-fs": "problem", "P2PDMA": "problem"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, {}),
        (P2PDMA, {}),
        ({MODULE: None}, NO_ROUTE),
        ({**P2PDMA, "etc/cufile.json": "{"}, NO_ROUTE),
        ({**P2PDMA, "proc/sys/kernel/osrelease": "5.15.0"}, NO_ROUTE),
        ({MODULE: None, "proc/kallsyms": None}, {**NO_ROUTE, "P2PDMA": "unknown"}),
        (
            {"etc/cufile.json": '{"properties": {"force_compat_mode": true}}'},
            {"configuration": "problem"},
        ),
        ({UDEV: None}, {"udev": "problem"}),
        ({MOUNTS: None}, {"filesystem": "unknown"}),
        ({"sys/dev/block/259:1": None}, {"drive": "unknown"}),
        ({f"{DISK}/queue/logical_block_size": "16384"}, {"alignment": "problem"}),
        (AMD, {"P2PDMA": "problem", "amdgpu": "problem"}),
        ({**AMD, "proc/kallsyms": "0 T pci_p2pdma_add_resource\n0 t kfd_ais_rw_file"}, {}),
    ],
)
def test_each_missing_precondition_is_named(host, files, expected):
    change(host, files)
    assert host.troubles() == expected


@pytest.mark.parametrize(
    ("filesystem", "expected"),
    [
        ("xfs /dev/nvme0n1p1 rw", []),
        ("lustre server:/kv rw", []),
        ("overlay overlay rw", ["filesystem"]),
        ("ext4 /dev/nvme0n1p1 rw", ["mount option"]),
        ("ext4 /dev/nvme0n1p1 rw,data=journal", ["mount option"]),
    ],
)
def test_the_folders_own_mount_is_judged(host, filesystem, expected):
    host.mount(filesystem)
    assert list(host.troubles()) == expected


@pytest.mark.parametrize(
    ("below", "files", "expected"),
    [
        (f"{DISK}/nvme0n1p1", {}, {}),
        (f"{DISK}/nvme0n1p1", P2PDMA, {"drive": "unknown"}),
        ("sys/devices/pci0000:00/block/sda", {}, {"drive": "problem"}),
        ("sys/devices/virtual/nvme-subsystem/nvme-subsys1/nvme1n1", P2PDMA, {"drive": "problem"}),
    ],
)
def test_a_volume_is_traced_to_its_drives(host, below, files, expected):
    change(host, {**files, f"{below}/size": "8"})
    host.link("sys/devices/virtual/block/dm-0/slaves/part", below)
    host.link("sys/dev/block/259:1", "sys/devices/virtual/block/dm-0")
    assert host.troubles() == expected


def test_it_is_a_problem_only_if_a_run_would_fail(host, tmp_path):
    change(host, {MODULE: None, UDEV: None})
    warned = dict.fromkeys(NO_ROUTE, "warning")
    assert host.troubles(gds_dir=None) == warned
    assert host.troubles(gds_accept_compat=True) == {**warned, "udev": "problem"}
    assert host.troubles(gds_dir=tmp_path / "absent")["folder"] == "problem"


def test_each_folder_of_a_list_is_examined(host, tmp_path):
    found = host.troubles(more_gds_dirs=(tmp_path, tmp_path / "absent"))
    assert found[f"filesystem of {tmp_path}"] == found[f"folder {tmp_path}/absent"] == "problem"
    assert "filesystem" not in found


def test_the_command_takes_a_folder(tmp_path, capsys):
    assert main(["doctor", f"--gds-dir={tmp_path}/absent"]) == 1
    assert "absent is no folder" in capsys.readouterr().out


REGISTERED, PARAMETERS = "proc/driver/nvidia-fs/modules", "proc/driver/nvidia/params"
BOTH_KEYS = "RmForceDisableIomapWC=1; rmforcestaticbar1=0x2"


def registry(everywhere="", per_device=""):
    text = f'RegistryDwords: "{everywhere}"\nRegistryDwordsPerDevice: "{per_device}"'
    return {**P2PDMA, PARAMETERS: text}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({REGISTERED: "nvme_rdma: 1.0\nlnet: 1.0"}, NO_ROUTE),
        ({REGISTERED: "lnet: 1.0\nnvme: 1.0"}, {}),
        (registry(BOTH_KEYS), {}),
        (registry(per_device=f"pci=0000:04:00.0;{BOTH_KEYS}"), {}),
        (registry(per_device=f"pci=0000:05:00.0;{BOTH_KEYS}"), NO_ROUTE),
        (registry(BOTH_KEYS, "pci=04:00.0;RMForceStaticBar1=0"), NO_ROUTE),
        (registry("RMForceStaticBar1=1"), {"BAR1 mapping": "warning"}),
        (
            {
                **P2PDMA,
                "proc/sys/kernel/osrelease": "5.14.0-503.el9_5.x86_64",
                "proc/kallsyms": "0 T pci_p2pdma_add_resource\n0 d p2pdma_pgmap_ops",
            },
            {},
        ),
    ],
)
def test_a_route_counts_only_if_its_drivers_are_set_up_for_it(host, files, expected):
    change(host, files)
    assert host.troubles() == expected


@pytest.mark.parametrize(
    ("lower", "status"),
    [
        ({"dm/uuid": "CRYPT-PLAIN-scratch"}, "problem"),
        ({"dm/uuid": "mpath-eui.0025"}, "problem"),
        ({"dm/uuid": "LVM-abc", "dm/name": "vg-fast_corig"}, "problem"),
        ({"md/level": "raid6"}, "problem"),
        ({"md/level": "raid1"}, "warning"),
        ({"dm/uuid": "LVM-abc", "dm/name": "vg-crypt"}, "warning"),
        ({"md/level": "raid0"}, None),
    ],
)
def test_every_layer_of_a_volume_is_judged(host, lower, status):
    change(host, {f"sys/devices/virtual/block/md1/{name}": text for name, text in lower.items()})
    host.link("sys/devices/virtual/block/md1/slaves/part", f"{DISK}/nvme0n1p1")
    host.link("sys/devices/virtual/block/md0/slaves/md1", "sys/devices/virtual/block/md1")
    host.link("sys/dev/block/259:1", "sys/devices/virtual/block/md0")
    assert host.troubles().get("drive") == status


@pytest.mark.parametrize(
    ("transport", "files", "expected"),
    [
        ("rdma", {REGISTERED: "nvme_rdma: 1.0"}, {}),
        ("rdma", {REGISTERED: "nvme: 1.0"}, {**NO_ROUTE, "drive": "problem"}),
        ("rdma", {"etc/cufile.json": P2PDMA["etc/cufile.json"]}, {"drive": "problem"}),
        ("tcp", {}, {"drive": "problem"}),
    ],
)
def test_a_remote_namespace_needs_rdma_and_nvidia_fs(host, transport, files, expected):
    subsystem = "sys/devices/virtual/nvme-subsystem/nvme-subsys4"
    change(host, {**files, f"{subsystem}/nvme4/transport": transport})
    host.write(f"{subsystem}/nvme4n1/size", "8")
    host.link("sys/dev/block/259:1", f"{subsystem}/nvme4n1")
    assert host.troubles() == expected


@pytest.mark.parametrize(
    ("attributes", "capability", "status"),
    [
        ({"product_name": "AMD Instinct MI210 VF"}, 0x40, "problem"),
        ({"device": "0x74b9"}, 0x40, "problem"),
        ({"physfn": ""}, 0x40, "problem"),
        ({}, 0x80, "warning"),
        ({"product_name": "AMD Instinct MI325X OAM"}, 0xC0, None),
    ],
)
def test_an_amd_virtual_function_has_no_direct_path(host, attributes, capability, status):
    node = f"simd_count 416\ndevice_id 1\ncapability {capability}"
    change(host, {**AMD, "sys/class/kfd/kfd/topology/nodes/2/properties": node})
    host.write("proc/kallsyms", "0 T pci_p2pdma_add_resource\n0 t kfd_ais_rw_file")
    host.bind(GPU, "amdgpu")
    host.set(GPU, **attributes)
    assert host.troubles().get("GPU 0000:04:00.0") == status
