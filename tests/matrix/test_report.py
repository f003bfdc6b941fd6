"""From a simulated server's matrix to the verdict, the terminal and the level."""

from dataclasses import replace

import pytest
import yaml

from tests.matrix.simulation import Server, Simulation, address, recorded
from tests.reports.runs import verdict
from tutti_qual.host.fabric import Function
from tutti_qual.matrix.document import record_matrix
from tutti_qual.matrix.layout import Layout
from tutti_qual.matrix.survey import survey
from tutti_qual.recorder import Recorder
from tutti_qual.reports.levels import standing
from tutti_qual.reports.matrix import bottlenecks, conclusion, pairing
from tutti_qual.reports.model import Planned
from tutti_qual.reports.provenance import Hardware
from tutti_qual.reports.run import Run
from tutti_qual.reports.verdict import read_verdict
from tutti_qual.runner.measurement_names import can_be_measured
from tutti_qual.runner.summary import summary


@pytest.fixture
def run(tmp_path):
    return Run.open(tmp_path / "run")


def test_the_verdict_and_the_terminal_give_the_conclusion_and_tuttis_keys(run, small):
    host = recorded(run, {"native": Simulation(small).survey()})
    run.finish(html=False)
    stored = verdict(run.folder)["hosts"]["rack"]["matrix"]
    assert stored["conclusion"][0] == "No bottleneck was found in what was measured."
    assert stored["pairing"] == [
        {"pci_addr": address(drive), "allowed_accel_ids": [number // 2]}
        for number, drive in enumerate(small.drives)
    ]
    lines = summary([host], 100)
    assert all(f"  matrix: {text}" in lines for text in stored["conclusion"])
    start = next(n for n, line in enumerate(lines) if "tutti_daemon.yaml" in line)
    assert yaml.safe_load("\n".join(lines[start + 1 :])) == {"nvmes": stored["pairing"]}
    assert conclusion(read_verdict(run.folder).hosts["rack"]) == stored["conclusion"]


def test_what_several_paths_find_is_said_once(run, small):
    paths = {name: Simulation(small, speeds={1: 900}).survey() for name in ("native", "staged")}
    host = recorded(run, paths)
    assert sum(address(small.drives[1]) in text for text in conclusion(host)) == 1
    assert bottlenecks(host) == 1


def test_with_no_gpu_it_says_what_it_could_not_measure(run, small):
    recorded(run, {"memory": Simulation(small, staged=True).survey(gpus=0)})
    run.finish(html=False)
    stored = verdict(run.folder)["hosts"]["rack"]["matrix"]
    assert "No GPU took part" in stored["conclusion"][-1] and stored["pairing"] == []


def test_a_disk_that_is_not_nvme_is_not_offered_to_tutti(run, tmp_path):
    server = Server(tmp_path / "sysfs", switches=2, gpus=2, drives=2)
    layout = server.layout()
    virtio = replace(layout.drives[0], functions=(Function(layout.drives[0].functions[0].path),))
    server.sysfs.set(server.drives[0], **{"class": "0x010000"})
    layout = Layout([virtio, layout.drives[1]], layout.gpus, staged=False)
    host = recorded(run, {"gds": survey(layout, Simulation(server).run)})
    assert [each["pci_addr"] for each in pairing(host)] == [address(server.drives[1])]


def test_a_matrix_that_lacks_a_device_does_not_earn_the_level(run, small):
    host = recorded(run, {"native": Simulation(small).survey(gpus=1, drives=3)})
    every = tuple(map(address, small.drives))
    host.hardware = Hardware(every, (0, 1), scratch=every)
    assert f"the matrix left out 2 devices: {every[3]}, GPU 1" in standing(host, "accept").missing


def test_host_memory_alone_does_not_speak_for_a_host_with_gpus(run, small):
    host = recorded(run, {"memory": Simulation(small, staged=True).survey(gpus=0)})
    every = tuple(map(address, small.drives))
    host.hardware = Hardware(every, (0, 1), scratch=every)
    assert "the matrix left out 2 devices: GPU 0, GPU 1" in standing(host, "accept").missing


def test_a_rerun_that_dies_withdraws_the_conclusion_and_the_page(run, small):
    host = recorded(run, {"native": Simulation(small).survey()})
    run.finish(html=False)
    assert (run.folder / "rack/matrix.html").exists()
    again = Run.open(run.folder)
    again.begin_host("rack", [Planned(*key, "destructive") for key in host.results], False)
    again.finish(html=False)
    assert verdict(run.folder)["hosts"]["rack"]["matrix"] is None
    assert not (run.folder / "rack/matrix.html").exists()


def test_every_cell_can_have_a_limit_and_only_the_slow_drive_fails(small):
    record = Recorder()
    record_matrix(record, Simulation(small, speeds={1: 900}).survey(), "native")
    names = [each["name"] for each in record.measurements]
    assert len(set(names)) == len(names) == 4 * 2 + 2 * (4 + 2) + 5
    assert all(map(can_be_measured, names)) and not can_be_measured("matrix.native.totl")
    failed = [each["target"] for each in record.results if each["outcome"] == "failed"]
    assert failed == [address(small.drives[1])]
