import gzip
import json
import shutil
from functools import partial
from types import SimpleNamespace

import pytest

from tests.inventory.fake_machine import (
    DRIVE,
    DRIVE_PORT,
    GPU,
    RELEASE,
    ROOT_PORT,
    SWITCH,
    config_space,
)
from tutti_native.accel.vendors import CUDA
from tutti_native.pci import Bdf
from tutti_native.process import run
from tutti_qual.cli import main
from tutti_qual.commands import doctor
from tutti_qual.fixtures import preflight
from tutti_qual.host.doctor import checks, drive, kernel
from tutti_qual.host.doctor.finding import Scope, Status
from tutti_qual.host.machine import Machine
from tutti_qual.inventory.model import Expect, Host, Module, Target
from tutti_qual.recorder import Recorder
from tutti_qual.runner.state import RECORDER, SITE
from tutti_qual.site import Site

HEADERS = f"lib/modules/{RELEASE}/build/include/generated/utsrelease.h"
POOL = "sys/kernel/mm/hugepages/hugepages-2048kB"
BUILD_ID = "sys/module/snvme/notes/.note.gnu.build-id"
LOCKDOWN = "sys/kernel/security/lockdown"
ON_DRIVE, ON_GPU = f"sys/devices/{DRIVE}", f"sys/devices/{GPU}"


def kallsyms(letter, names=CUDA.peer_symbols):
    return "\n".join(f"0000000000000000 {letter} {name}\t[nvidia]" for name in names)


@pytest.fixture(scope="module")
def module_image(tmp_path_factory):
    """An object file with enough of a module in it for modinfo."""
    path = tmp_path_factory.mktemp("module") / "snvme.ko"
    info = f"vermagic={RELEASE} SMP\\0srcversion=ABC\\0note=build-one"
    source = f'__attribute__((section(".modinfo"))) const char info[] = "{info}";'
    run(["gcc", "-c", "-xc", "-", "-o", path], stdin=source, timeout=120)
    return path.read_bytes()


@pytest.fixture
def healthy(fake, module_image, monkeypatch):
    fake.drive(DRIVE)
    fake.gpu(GPU)
    fake.link(f"{ON_DRIVE}/iommu_group", "sys/kernel/iommu_groups/7")
    files = {
        "proc/self/status": "Uid:\t0\t0\t0\t0",
        "proc/cpuinfo": "flags\t\t: fpu sse2",
        "proc/meminfo": "MemAvailable:   8000000 kB",
        "proc/kallsyms": kallsyms("t"),
        HEADERS: f'#define UTS_RELEASE "{RELEASE}"',
        LOCKDOWN: "[none] integrity confidentiality",
        f"{POOL}/free_hugepages": "0",
        f"{POOL}/resv_hugepages": "0",
        "sys/devices/system/cpu/possible": "0-63",
        "sys/kernel/iommu_groups/7/type": "identity",
        "sys/module/module/parameters/sig_enforce": "N",
        "sys/module/nvidia/sections/__ksymtab_gpl": "",
        "sys/module/nvidia_fs/refcnt": "0",
        "sys/module/snvme/refcnt": "0",
        BUILD_ID: b"build-one",
        "build/snvme.ko": module_image,
    }
    for name, content in files.items():
        fake.write(name, content)
    # Making a character device takes root; this one has the right type and mode.
    fake.link("dev/snvm_control", "/dev/null")
    monkeypatch.setattr(drive, "queue_grant", lambda node: 128)
    return fake


def troubles(fake, cap=None, **entry):
    """What is not ok, by title."""
    host = Host("a", **{"module": Module(fake.root / "build"), **entry})
    found = checks.examine(Scope(host, cap, Machine(fake.root)))
    assert all(f.cure for _, f in found if f.status is not Status.OK)
    return {checks.title(name, f): str(f) for name, f in found if f.status is not Status.OK}


def change(fake, files):
    for name, content in files.items():
        path = fake.root / name
        if content is not None:
            fake.write(name, content)
        elif path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


def test_a_healthy_host_gets_an_ok_from_every_check(healthy):
    scope = Scope(
        Host("a", module=Module(healthy.root / "build"), expect=Expect(drives=1)),
        None,
        Machine(healthy.root),
    )
    found = {(name, f.status) for name, f in checks.examine(scope)}
    assert found == {(name, Status.OK) for name in checks.CHECKS}
    assert troubles(healthy) == {}


@pytest.mark.parametrize(
    ("files", "title", "start"),
    [
        ({"proc/self/status": "Uid:\t0\t1000\t0\t0"}, "privileges", "warning: not root"),
        ({"proc/cpuinfo": "flags : fpu hypervisor"}, "bare metal", "warning: this is a virtual"),
        ({"sys/class/dmi/id/sys_vendor": "QEMU"}, "bare metal", "warning: this is a virtual"),
        ({HEADERS: None}, "headers", "warning: /lib/modules"),
        ({HEADERS: '#define UTS_RELEASE "6.8.0-4"'}, "headers", "warning: /lib/modules"),
        ({LOCKDOWN: "none [integrity]"}, "module loading", "problem: unsigned"),
        ({LOCKDOWN: None}, "module loading", "unknown: the state of kernel lockdown"),
        ({"sys/module/module/parameters/sig_enforce": "Y"}, "module loading", "problem: unsigned"),
        (
            {"proc/config.gz": gzip.compress(b"CONFIG_MODULES=y\nCONFIG_MODULE_SIG_FORCE=y")},
            "module loading",
            "problem: unsigned",
        ),
        ({f"boot/config-{RELEASE}": "CONFIG_PCI=y"}, "module loading", "problem: the kernel was"),
        ({"proc/sys/kernel/modules_disabled": "1"}, "module loading", "problem: kernel.modules"),
        ({"proc/config.gz": b"not gzip"}, "module loading", "unknown: the check stopped"),
        ({POOL: None}, "huge pages", "problem: the kernel offers no"),
        ({"proc/meminfo": "MemAvailable: 9000 kB"}, "huge pages", "problem: 0 pages"),
        ({"proc/meminfo": None}, "huge pages", "unknown"),
        ({"build/snvme-core.ko": b"junk"}, "vermagic snvme-core.ko", "unknown"),
        ({"sys/module/snvme": None}, "module loaded", "warning: snvme is not loaded"),
        (
            {"sys/module/snvme": None, "sys/module/snvme_core/refcnt": "0"},
            "module loaded",
            "warning: snvme_core",
        ),
        ({"dev/snvm_control": None}, "module loaded /dev/snvm_control", "problem: it is missing"),
        ({BUILD_ID: b"build-two"}, "module current snvme", "problem: the loaded module is not"),
        ({BUILD_ID: None, "sys/module/snvme/srcversion": "DEF"}, "module current snvme", "problem"),
        ({BUILD_ID: None}, "module current snvme", "unknown"),
        ({"sys/module/snvme/refcnt": None}, "module holders", "unknown"),
        ({f"{ON_DRIVE}/driver": None}, "drive 0000:03:00.0", "problem: it has no driver"),
        (
            {"sys/kernel/iommu_groups/7/type": "DMA-FQ"},
            "IOMMU 0000:03:00.0",
            "problem: translating",
        ),
        ({"sys/kernel/iommu_groups/7/type": None}, "IOMMU 0000:03:00.0", "unknown"),
        *(
            (
                {f"sys/devices/{DRIVE_PORT}/config": config_space(bit)},
                "ACS 0000:02:00.0",
                "problem: it redirects",
            )
            for bit in (0x04, 0x08, 0x20)
        ),
        *(
            ({f"sys/devices/{DRIVE_PORT}/config": config}, "ACS 0000:02:00.0", "unknown")
            for config in (bytes(64), bytes(256), b"\xff" * 4096, b"\1\0\0\x10" * 1024)
        ),
        (
            {f"{ON_DRIVE}/current_link_width": "2"},
            "PCIe link 0000:03:00.0",
            "problem: trained at 16 GT/s x2",
        ),
        (
            {f"{ON_DRIVE}/current_link_speed": "8 GT/s"},
            "PCIe link 0000:03:00.0",
            "problem: trained",
        ),
        (
            {f"{ON_DRIVE}/max_link_speed": "32.0 GT/s PCIe"},
            "PCIe link 0000:03:00.0",
            "warning: trained",
        ),
        ({f"{ON_DRIVE}/current_link_speed": "Unknown"}, "PCIe link 0000:03:00.0", "unknown"),
        ({f"sys/devices/{SWITCH}/current_link_width": "1"}, "PCIe link 0000:01:00.0", "problem"),
        ({f"{ON_GPU}/current_link_speed": "2.5 GT/s PCIe"}, "PCIe link 0000:04:00.0", "warning"),
        ({f"{ON_GPU}/current_link_width": "1"}, "PCIe link 0000:04:00.0", "problem"),
        ({f"{ON_GPU}/driver": None}, "GPU driver 0000:04:00.0", "problem: this NVIDIA GPU has no"),
        ({"sys/bus/pci/devices/0000:04:00.0": None}, "GPU driver", "warning: no NVIDIA"),
        (
            {"proc/kallsyms": kallsyms("T")},
            "peer memory NVIDIA",
            "problem: nvidia exports its symbols without",
        ),
        (
            {"proc/kallsyms": kallsyms("t", CUDA.peer_symbols[1:])},
            "peer memory NVIDIA",
            "problem: no loaded module exports nvidia_p2p_get_pages.",
        ),
        ({"sys/bus/pci/devices/0000:04:00.0": None, "dev/nvidiactl": ""}, "GPU driver", "unknown"),
        ({"proc/kallsyms": None}, "peer memory NVIDIA", "unknown"),
        ({"sys/module/nvidia/sections": None}, "peer memory NVIDIA", "unknown"),
        (
            {f"{ON_GPU}/vendor": "0x9999"},
            "peer memory MetaX",
            "problem: no loaded module exports metax",
        ),
        ({f"{ON_GPU}/vendor": "0x1002"}, "peer memory AMD", "warning: only our snvme"),
        (
            {f"{ON_GPU}/vendor": "0x1002", f"boot/config-{RELEASE}": "CONFIG_MODULES=y"},
            "peer memory AMD",
            "problem: this driver lends",
        ),
        ({f"{ON_GPU}/vendor": "0x1ed5"}, "peer memory Moore Threads", "warning"),
    ],
)
def test_each_trouble_is_found(healthy, files, title, start):
    change(healthy, files)
    assert troubles(healthy)[title].startswith(start)


def test_a_module_for_another_kernel_is_a_problem(healthy):
    healthy.write("proc/sys/kernel/osrelease", "6.8.0-46-generic")
    assert troubles(healthy)["vermagic snvme.ko"].startswith(f"problem: it was built for {RELEASE}")


def test_headers_and_tools_are_a_problem_when_our_module_must_be_built(healthy, monkeypatch):
    change(healthy, {HEADERS: None, "sys/module/snvme": None})
    monkeypatch.setattr(kernel, "which", lambda tool: None)
    found = troubles(healthy, module=Module())
    assert found["headers"].startswith("problem")
    assert found["headers tools"].startswith("problem")


def test_a_signature_does_not_prove_that_its_key_is_trusted(healthy, module_image):
    signed = module_image + b"~Module signature appended~\n"
    change(healthy, {LOCKDOWN: "none [integrity]", "build/snvme.ko": signed})
    assert troubles(healthy)["module loading"].startswith("unknown")


def test_holders_are_named(healthy):
    mounts = "/dev/snvme0n1 /mnt/kv ext4 rw 0 0"
    files = {"sys/module/snvme/refcnt": "3", "proc/self/mounts": mounts, "proc/41/comm": "tutti"}
    change(healthy, {**files, "proc/41/maps": "7f-80 rw-s 0 00:05 9 /dev/ssnvme2"})
    text = troubles(healthy)["module holders"]
    assert "/dev/snvme0n1 is mounted on /mnt/kv, process 41 (tutti) holds /dev/ssnvme2" in text


@pytest.mark.parametrize(
    ("grant", "cpus", "cap", "start", "cure"),
    [
        (31, "0-63", None, "warning", "CAP=16"),
        (31, "0-63", 31, "problem", "CAP=16"),
        (31, "0-63", 0, "problem", "CAP=16"),
        (31, "0-63", 30, "", ""),
        (128, "0-7", 8, "problem", "CAP=4"),
        (1, "0-63", None, "problem", "more"),
    ],
)
def test_the_cap_must_leave_queues_for_users(healthy, monkeypatch, grant, cpus, cap, start, cure):
    monkeypatch.setattr(drive, "queue_grant", lambda node: grant)
    healthy.write("sys/devices/system/cpu/possible", cpus)
    text = troubles(healthy, cap).get("queue cap 0000:03:00.0", "")
    assert text.partition(":")[0] == start
    assert cure in text


def test_acs_above_the_switch_matters_only_to_routes_that_leave_it(healthy):
    healthy.set(ROOT_PORT, config=config_space(0x1D))
    assert troubles(healthy) == {}
    healthy.drive("pci0000:00/0000:00:02.0/0000:09:00.0")
    assert troubles(healthy)["ACS 0000:00:01.0"].startswith("warning")


@pytest.mark.parametrize(
    ("key", "right", "wrong", "message"),
    [
        ("drives", 1, 2, "expected 2 drives, and found 1"),
        ("gpus", 1, 8, "expected 8 GPUs, and found 1"),
        ("drive_model", "*", {"*": 2}, "expected 2 of drive model *, and found 1"),
        ("kernel", ("1.0", RELEASE), "1.0", f"expected kernel 1.0, and found {RELEASE}"),
        ("bios", None, "*", "found one that cannot be read"),
    ],
)
def test_a_host_is_held_to_its_bill_of_materials(healthy, key, right, wrong, message):
    assert troubles(healthy, expect=Expect(**{key: right})) == {}
    assert message in troubles(healthy, expect=Expect(**{key: wrong}))[f"expect {key}"]


def test_only_the_named_targets_are_examined(healthy):
    healthy.set(DRIVE, current_link_width="1")
    assert list(troubles(healthy, targets=(Target(Bdf(0, 4, 0, 0)),))) == ["drive 0000:04:00.0"]


def test_a_machine_that_shows_nothing_gets_no_ok(fake):
    shutil.rmtree(fake.root)
    found = checks.examine(Scope(Host("a"), None, Machine(fake.root)))
    assert {f.status for _, f in found} == {Status.UNKNOWN, Status.PROBLEM}


def test_the_command_lists_every_problem_and_fails(healthy, monkeypatch, capsys):
    monkeypatch.setattr(doctor, "Scope", partial(Scope, machine=Machine(healthy.root)))
    assert (main(["doctor"]), main(["doctor", "--strict"])) == (0, 1)
    change(healthy, {POOL: None, LOCKDOWN: "[integrity]", f"{ON_DRIVE}/current_link_width": "1"})
    assert main(["doctor"]) == 1
    assert capsys.readouterr().out.splitlines()[-1].startswith("problem: 3, warning: 0, unknown: 1")
    assert main(["doctor", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["counts"]["problem"] == 3


def test_the_command_never_takes_this_machine_for_another(tmp_path, capsys):
    lab = tmp_path / "lab.yaml"
    lab.write_text("hosts: {localhost: {module: {dir: absent}}, far: {}}")
    assert main(["doctor", f"--inventory={lab}"]) == 1
    assert f"{tmp_path}/absent holds no snvme.ko" in capsys.readouterr().out
    assert main(["doctor", f"--inventory={lab}", "--host=all", "--json"]) == 1
    hosts = json.loads(capsys.readouterr().out)["hosts"]
    assert hosts["localhost"]["findings"] and "far has no `ssh:`" in hosts["far"]["error"]
    assert main(["doctor", f"--inventory={lab}", "--host=far"]) == 1
    assert "far has no `ssh:`" in capsys.readouterr().err


@pytest.mark.parametrize(("marker", "runs"), [("safe", 1), ("gpu", 1), ("contract", 0)])
def test_a_session_that_uses_hardware_is_examined_once(monkeypatch, marker, runs):
    calls = []
    monkeypatch.setattr(
        "tutti_qual.host.doctor.preflight.record_findings", lambda *given: calls.append(given)
    )
    stash = pytest.Stash()
    stash[SITE], stash[RECORDER] = Site(Host("a")), Recorder()
    item = SimpleNamespace(config=SimpleNamespace(stash=stash), get_closest_marker={marker: 1}.get)
    preflight.pytest_runtest_setup(item)
    preflight.pytest_runtest_setup(item)
    assert len(calls) == runs


def test_a_report_gets_every_finding_and_a_note_for_each_problem(healthy, monkeypatch):
    monkeypatch.setattr(
        "tutti_qual.host.doctor.preflight.Scope", partial(Scope, machine=Machine(healthy.root))
    )
    healthy.set(DRIVE, current_link_width="1")
    record = Recorder()
    preflight.record_findings(Site(Host("a"), Target(Bdf(0, 3, 0, 0))), record)
    assert record.environment["doctor: IOMMU 0000:03:00.0"] == "ok: passthrough."
    (note,) = record.notes
    assert note.startswith("doctor: PCIe link 0000:03:00.0: problem") and "Cure: reseat" in note
