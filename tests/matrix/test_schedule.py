"""Routes, rounds and the pairing, on simulated servers."""

import itertools
import random
from collections import Counter

import pytest

from tests.matrix.simulation import DRIVE, Server, Simulation
from tutti_qual.matrix.layout import Flow
from tutti_qual.matrix.pairing import spread_evenly
from tutti_qual.matrix.schedule import rounds_of
from tutti_qual.matrix.trials import ON_HARDWARE

OVERHEAD = 0.2  # seconds for each trial, to set it up and to let it drain


def names(layout, drive, gpu):
    route = layout.routes[Flow(layout.drives[drive], layout.gpus[gpu])]
    return [hop.link.part.value for hop in route]


def test_a_route_turns_at_the_lowest_switch_unless_it_is_staged_or_redirected(tmp_path):
    server = Server(tmp_path, switches=2, gpus=2, drives=4)
    up = ["device", "switch", "root complex"]
    assert names(server.layout(), 0, 0) == ["device", "device"]
    assert names(server.layout(), 0, 1) == [*up, "sockets", *up[::-1]]
    assert names(server.layout(staged=True), 0, 0) == [*up, "memory", *up[::-1]]
    server.redirect(server.drives[0])
    assert names(server.layout(), 0, 0) == ["device", "switch", "switch", "device"]


def test_nodes_of_one_socket_are_one_socket(tmp_path):
    server = Server(tmp_path, switches=2, gpus=2, drives=2)
    for node in (0, 1):
        server.sysfs.write(f"sys/devices/system/node/node{node}/cpulist", f"{8 * node}-9,20")
        server.sysfs.write(
            f"sys/devices/system/cpu/cpu{8 * node}/topology/physical_package_id", "0"
        )
    assert "sockets" not in names(server.layout(), 0, 1)


def test_a_gpus_link_is_taken_at_its_speed_under_load(tmp_path):
    server = Server(tmp_path, switches=2, gpus=2, drives=2)
    server.sysfs.set(server.gpus[0], current_link_speed="2.5 GT/s PCIe")
    layout = server.layout()
    link = layout.chains[layout.gpus[0]][0][-1]
    for speed in ("16.0", "2.5"):
        server.sysfs.set(server.gpus[0], current_link_speed=f"{speed} GT/s PCIe")
        link.look()
    assert str(link) == "the 16 GT/s x16 link of GPU 0"


@pytest.mark.parametrize("staged", [False, True])
def test_192_pairs_take_48_rounds_in_which_no_two_share_a_link(server, staged):
    layout, simulation = server.layout(staged), Simulation(server, staged)
    rounds = rounds_of(layout)
    assert Counter(itertools.chain(*rounds)) == Counter(layout.pairs) and len(layout.pairs) == 192
    # 48 pairs cross the link between the sockets in each direction, so no schedule is shorter.
    assert len(rounds) == 48
    for pairs in rounds:
        used = Counter(name for pair in pairs for name in simulation.limits(pair) if name != "host")
        assert max(used.values()) == 1


@pytest.mark.parametrize(
    ("trouble", "minutes"), [({}, 2.5), ({"socket_link": 2000, "through_cpu": 4000}, 4.5)]
)
def test_8_gpus_and_24_drives_take_minutes(server, trouble, minutes):
    trials = Simulation(server, **trouble).survey().trials.count
    assert trials * (ON_HARDWARE.seconds + OVERHEAD) < 60 * minutes


def test_company_that_sysfs_does_not_show_lowers_no_cell(server):
    matrix = Simulation(server, whole_host=2 * DRIVE).survey()
    assert min(map(matrix.trials.rate, matrix.trials.layout.pairs)) > 0.84 * DRIVE


def test_each_gpu_gets_three_drives_of_its_own_switch(server):
    pairs = Simulation(server).survey().together[0]
    assert set(Counter(pair.gpu for pair in pairs).values()) == {3}
    assert all(len({end.functions[0].root_complex for end in pair}) == 1 for pair in pairs)


def test_a_slow_pair_is_not_in_the_pairing_however_near(small):
    pairs = Simulation(small, one_pair={(0, 0): 2000}).survey().together[0]
    assert [pair.gpu.label for pair in pairs][:2] == ["1", "0"]


def test_with_fewer_drives_than_gpus_every_gpu_gets_one(server):
    pairs = Simulation(server).survey(drives=2).together[0]
    assert len({pair.gpu for pair in pairs}) == len(pairs) == 8
    assert set(Counter(pair.drive for pair in pairs).values()) == {4}


@pytest.mark.parametrize("seed", range(20))
def test_no_even_spread_is_cheaper(seed):
    dice, items, places = random.Random(seed), range(5 + seed % 2), "abc"
    costs = {key: dice.randrange(50) for key in itertools.product(items, places)}

    def cost(choice):
        held = [choice.count(place) for place in places]
        return max(held) - min(held) > 1, sum(costs[each] for each in enumerate(choice))

    chosen = spread_evenly(items, places, costs)
    best = min(map(cost, itertools.product(places, repeat=len(items))))
    assert cost([chosen[item] for item in items]) == best
