"""Which host is the odd one out, and which is not."""

import random
from pathlib import Path

import pytest

from tests.reports.false_alarms import false_alarms
from tests.reports.made_up import DRIVES, GPUS, ODDITIES, in_memory, made_up, odd_hosts, servers
from tests.reports.runs import verdict
from tutti_qual.reports.differences import difference_lines, study
from tutti_qual.reports.model import HostRecord, Measurement, RunRecord
from tutti_qual.reports.verdict import read_verdict

A, B = DRIVES[:2]
PEAK = "cpu.read.peak_bandwidth"


def named(run):
    found = study(run).differences
    return {host: [(x.name, x.device) for x in own] for host, own in found.items() if own}


def built(*changes):
    """A host with no figures for each set of changed facts. None removes a fact."""
    run = RunRecord(0)
    for number, (server, change) in enumerate(zip(servers(len(changes)), changes, strict=True)):
        facts = {key: text for key, text in (server.facts() | change).items() if text is not None}
        run.hosts[f"h{number}"] = HostRecord(f"h{number}", 0, environment=facts)
    return run


def measured(values, name=PEAK, unit="MiB/s", **fields):
    run = RunRecord(0)
    for number, value in enumerate(values):
        host = run.hosts[f"h{number}"] = HostRecord(f"h{number}", 0)
        host.environment[f"{A} model"] = "M"
        host.measurements.append(Measurement(name, value, unit, A, "t", **fields))
    return run


def test_nine_oddities_are_named_once_each_and_no_other_host_is():
    found = named(in_memory(servers(40, odd=True)))
    assert found.keys() == odd_hosts(40).keys()
    for host, oddity in odd_hosts(40).items():
        ((name, device),) = found[host]
        assert name.startswith(ODDITIES[oddity][0]) and device == ODDITIES[oddity][1]


@pytest.mark.slow
def test_differences_are_stored_and_change_no_verdict(tmp_path):
    run = made_up(tmp_path / "run", 9, odd=True, gpus=6)
    hosts = verdict(run.folder)["hosts"]
    assert [name for name, each in hosts.items() if each["verdict"] != "pass"] == ["gpu-n03"]
    assert hosts["gpu-n01"]["differences"] == [
        {
            "kind": "configuration",
            "name": "kernel",
            "device": None,
            "like": 8,
            "also": [],
            "value": "6.8.0-31-generic",
            "usual": "6.8.0-45-generic",
            "text": "The kernel is 6.8.0-31-generic, but 6.8.0-45-generic on 8 of 8 like hosts.",
        }
    ]
    again = read_verdict(run.folder)
    assert {name: host.differences for name, host in again.hosts.items()} == study(
        again
    ).differences
    assert len(difference_lines(again.hosts.values())) == len(ODDITIES)


@pytest.mark.parametrize(
    ("change", "name", "device"),
    [
        ({f"{B} model": "OTHER 1"}, "drive model", B),
        ({"cpu model": "Xeon"}, "cpu model", None),
        ({"product": "ACME GX8 rev B"}, "product", None),
        ({"memory": "1448.02 GiB"}, "memory", None),
        ({"boot options": "none"}, "boot option iommu", None),
        ({"boot options": "iommu=pt nosmt"}, "boot option nosmt", None),
        ({f"{B} numa node": "1"}, "drive numa node", B),
        ({f"gpu {GPUS[2]} firmware": "1"}, "GPU firmware", "GPU 2"),
        ({f"gpu {GPUS[2]} pcie link": "32 GT/s x8"}, "GPU pcie link", "GPU 2"),
        ({f"gpu {gpu} kernel driver": "535" for gpu in GPUS}, "gpu kernel driver", None),
        ({"gpu addresses": ", ".join(GPUS[1:])}, "number of GPUs", None),
        ({"drive addresses": "none"}, "number of drives", None),
        ({"drive addresses": ", ".join([*DRIVES[:3], "0000:e1:00.0"])}, "drive addresses", None),
        ({"module": "snvme 1.1 (ours)"}, "module", None),
    ],
)
def test_an_odd_host_stays_with_its_delivery(change, name, device):
    assert named(built({}, {}, change, {})) == {"h2": [(name, device)]}


def test_a_host_with_other_drives_throughout_is_still_compared():
    other = {f"{drive} model": "OTHER 1" for drive in DRIVES}
    assert named(built({}, {}, other)) == {"h2": [("drive model", drive) for drive in DRIVES]}


def test_what_differs_on_every_host_is_no_difference():
    def own(n):
        return {
            "module": f"snvme 1.0, /home/user{n}/build, depth=64",
            "gpu 0 runtime": f"/home/user{n}/lib/libcudart.so.13",
            "gpu 0 gds path": f"direct: {n} reads were counted",
            "doctor: huge pages": f"ok: {n} free",
        }

    assert named(built(*map(own, range(4)))) == {}


def test_what_a_slot_has_on_every_host_is_usual_for_it():
    boot = {f"{A} model": "BOOT", f"{A} firmware": "9", f"{B} pcie link": "16 GT/s x2"}
    assert named(built(boot, boot, boot)) == {}
    assert named(built(boot)) == {"h0": [("drive pcie link", B)]}


def test_an_even_split_names_both_sides():
    run = built({}, {}, {"bios": "3"}, {"bios": "3"})
    found = [x for own in study(run).differences.values() for x in own]
    assert [(x.value, x.usual) for x in found] == [("2.3.0", "3")] * 2 + [("3", "2.3.0")] * 2
    assert "no value is the usual one" in found[0].text


def test_two_deliveries_a_vm_and_an_unreached_host_do_not_mix():
    other = {"product": "ACME GX9", "cpu model": "Xeon", "bios": "7"}
    run = built({}, {}, {}, other, other, {"kernel": "5.10"})
    run.hosts["h5"].virtual = True
    run.hosts["lost"] = HostRecord("lost", 0, cause="no route")
    assert named(run) == {}
    assert sorted(map(len, study(run).groups.values())) == [1, 2, 4]


@pytest.mark.parametrize(
    ("values", "name", "unit", "odd"),
    [
        ([6000] * 9 + [5990], PEAK, "MiB/s", []),  # with no spread, a trifle is still a trifle
        ([6000] * 9 + [5000], PEAK, "MiB/s", [9]),
        ([6000] * 9 + [0], PEAK, "MiB/s", [9]),
        ([6000] * 9 + [7000], PEAK, "MiB/s", []),
        ([6000] * 9 + [12000], PEAK, "MiB/s", [9]),
        ([6000, 6020, 5980, 6010, 6030, 3000, 3100, 2900], PEAK, "MiB/s", [5, 6, 7]),
        ([6000, 6020, 5980, 6010, 4000, 4020, 3980, 4010], PEAK, "MiB/s", [4, 5, 6, 7]),
        ([6000, 5000], PEAK, "MiB/s", []),
        ([6000, 3000], PEAK, "MiB/s", [1]),
        ([3000], PEAK, "MiB/s", []),
        ([0, 0, 0], PEAK, "MiB/s", []),
        ([90] * 9 + [400], "x.latency_p99", "us", [9]),
        ([90] * 9 + [20], "x.latency_p99", "us", []),
        ([0] * 9 + [1], "smart.media_errors", "errors", [9]),
        ([3, 8, 20, 5, 11, 9000], "smart.power_on_hours", "h", [5]),
        ([100] * 9 + [80], "smart.available_spare", "%", [9]),
        ([-2, 1, 0, 2, -1, 60], "steady.cpu.kv_cache.write.drop", "%", [5]),
        ([0, 0, 3, 0, 90000], "host.fence.stale_none", "commands", []),
        ([50] * 8 + [20, 120], "lab.fan", "rpm", [8, 9]),
        ([-5] * 9 + [-40], "lab.offset", "mV", [9]),
    ],
)
def test_outliers(values, name, unit, odd):
    assert [*named(measured(values, name, unit))] == [f"h{n}" for n in odd]


def test_a_cell_of_the_matrix_speaks_for_the_devices_in_its_name():
    run = built(*[{}] * 5)
    slow = {("h1", f"{B}.alone"), ("h2", "gpu1.copy"), ("h3", f"{B}.gpu1"), ("h4", "total")}
    for name, host in run.hosts.items():
        for cell in (f"{A}.alone", f"{B}.alone", "gpu0.copy", "gpu1.copy", f"{B}.gpu1", "total"):
            value = 3000 if (name, cell) in slow else 6000
            host.measurements.append(Measurement(f"matrix.native.{cell}", value, "MiB/s", A, "t"))
    devices = [device for own in named(run).values() for _, device in own]
    assert devices == [B, "GPU 1", f"{B} with GPU 1", None]


def test_a_figure_whose_own_repeats_disagree_is_not_named():
    assert named(measured([6000] * 9 + [5000], spread=0.1)) == {}


def test_emulated_figures_meet_only_each_other_and_load_is_allowed_for():
    assert [*named(measured([400, 150, 420, 380, 10], emulated=True))] == ["h4"]
    assert named(measured([6390, 979, 1843, 692, 1270], "x_p50", "us", emulated=True)) == {}
    run = measured([6000] * 5)
    run.hosts["e"] = measured([100], emulated=True).hosts["h0"]
    assert named(run) == {}
    assert [(x.emulated, len(x.points)) for x in study(run).distributions] == [
        (False, 5),
        (True, 1),
    ]


def test_the_order_of_the_hosts_does_not_matter():
    chosen = servers(10, odd=True)
    run = in_memory(chosen)
    hosts = random.Random(0).sample([*run.hosts.items()], len(chosen))
    assert study(RunRecord(0, True, dict(hosts))).differences == study(run).differences


def test_a_run_of_the_first_release_can_be_studied():
    run = read_verdict(Path(__file__).parents[1] / "released/stored/run")
    assert study(run).differences == {"localhost": []}
    assert study(run).distributions


@pytest.mark.slow
def test_a_sound_fleet_raises_few_alarms():
    assert max(false_alarms(40, 200)) <= 1
