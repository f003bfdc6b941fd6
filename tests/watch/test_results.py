"""Which of the doctor's problems fail a run, on an imitation host."""

from functools import partial
from types import SimpleNamespace

import pytest

from tests.inventory.fake_machine import DRIVE, DRIVE_PORT, GPU, SWITCH, config_space
from tests.inventory.test_doctor import LOCKDOWN, change
from tutti_native.accel import detect
from tutti_native.accel.detect import Found, Probe
from tutti_native.pci import Bdf
from tutti_qual.fixtures import preflight
from tutti_qual.host import machine
from tutti_qual.host.doctor import finding
from tutti_qual.inventory.model import Host, Module, Target, Waiver
from tutti_qual.recorder import Recorder
from tutti_qual.reports.waivers import rule
from tutti_qual.runner.state import RECORDER, SITE
from tutti_qual.site import Site

TESTS = {
    "stock": (["safe", "stock"], []),
    "safe": (["safe"], []),
    "gpu": (["gpu"], ["accel"]),
    "gds": (["gpu"], ["gds_host"]),
    "peer": (["gpu", "destructive"], ["accel"]),
}


@pytest.fixture
def prepare(healthy, monkeypatch, tmp_path):
    """Gives a test of that kind, for which the doctor has had its first look."""
    imitation = machine.Machine(healthy.root)
    monkeypatch.setattr(
        "tutti_qual.host.doctor.preflight.Scope", partial(finding.Scope, machine=imitation)
    )
    monkeypatch.setattr("tutti_qual.host.gpus.Machine", lambda: imitation)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    healthy.seen = (Found(0, "H100", "0000:04:00.0"),)
    monkeypatch.setattr(
        detect, "probe", lambda v: Probe(v.name, healthy.seen if v.name == "cuda" else ())
    )

    def prepare(kind):
        markers, fixtures = TESTS[kind]
        host = Host("a", module=Module(healthy.root / "build"), gds_dir=tmp_path)
        stash = pytest.Stash()
        stash[SITE], stash[RECORDER] = Site(host, Target(Bdf(0, 3, 0, 0))), Recorder()
        item = SimpleNamespace(
            config=SimpleNamespace(stash=stash),
            get_closest_marker=dict.fromkeys(markers, 1).get,
            iter_markers=lambda _: (),
            fixturenames=fixtures,
        )
        preflight.pytest_runtest_setup(item)
        return item

    return prepare


def failures(item):
    preflight.judge(item)
    results = item.config.stash[RECORDER].results
    assert all(each["only_updates"] == (each["outcome"] != "failed") for each in results)
    return [each["id"] for each in results if each["outcome"] == "failed"]


@pytest.mark.parametrize(
    ("files", "result", "failing"),
    [
        ({"proc/cpuinfo": "flags : hypervisor"}, "", ""),
        ({"sys/kernel/iommu_groups/7/type": "DMA"}, "iommu", "stock safe peer"),
        ({LOCKDOWN: "none [integrity]"}, "module-loading", "safe peer"),
        ({f"sys/devices/{DRIVE}/current_link_width": "1"}, "pcie-link", "stock safe peer"),
        ({f"sys/devices/{GPU}/current_link_width": "1"}, "pcie-link[gpu0]", "gpu gds peer"),
        ({f"sys/devices/{DRIVE_PORT}/config": config_space(0x04)}, "acs[gpu0]", "peer"),
        ({"proc/kallsyms": "0 T start_kernel"}, "peer-memory[gpu0]", "peer"),
        ({"sys/module/nvidia_fs": None}, "gds[gpu0]", "gds"),
    ],
)
def test_a_problem_fails_only_the_runs_that_it_bears_on(healthy, prepare, files, result, failing):
    change(healthy, files)
    found = {kind: ids for kind in TESTS if (ids := failures(prepare(kind)))}
    assert found == {kind: [f"doctor::{result}"] for kind in failing.split()}


def test_a_drive_that_the_run_has_recovered_is_no_problem(healthy, prepare):
    change(healthy, {f"sys/devices/{DRIVE}/driver": None})
    assert failures(prepare("safe")) == ["doctor::drive"]
    item = prepare("safe")
    healthy.bind(DRIVE, "nvme")
    assert failures(item) == []


def test_a_gpu_on_the_bus_that_no_runtime_sees_fails(healthy, prepare):
    healthy.seen = ()
    assert failures(prepare("gpu")) == ["doctor::gpu-runtime[gpu0]"]


def test_a_dead_gpu_fails_although_the_runtime_offers_another(healthy, prepare):
    healthy.gpu(dead := "pci0000:00/0000:00:02.0/0000:09:00.0")
    healthy.set(dead, config=b"\xff" * 64)
    assert failures(prepare("gpu")) == ["doctor::gpu-driver[gpu0]"]


def test_a_format_with_metadata_fails_a_run_only_if_the_kernel_cannot_read_it(healthy, prepare):
    healthy.set(f"{DRIVE}/nvme/nvme0/nvme0n1", nsid="1", metadata_bytes="8")
    assert failures(prepare("stock")) == []
    healthy.set(f"{DRIVE}/nvme/nvme0/nvme0n1", size="0")
    assert failures(prepare("stock")) == ["doctor::drive"]


def test_a_waiver_for_one_of_a_checks_problems_does_not_cover_another(healthy, prepare):
    change(healthy, {f"sys/devices/{chain}/current_link_width": "1" for chain in (DRIVE, SWITCH)})
    preflight.judge(item := prepare("stock"))
    (failed,) = [x for x in item.config.stash[RECORDER].results if x["outcome"] == "failed"]
    waivers = {failed["id"]: Waiver("an x1 adapter", match=DRIVE[-12:])}
    assert DRIVE[-12:] in failed["reason"] and SWITCH[-12:] in failed["reason"]
    assert not rule(waivers, failed["id"], failed["reason"], "", None).reason
