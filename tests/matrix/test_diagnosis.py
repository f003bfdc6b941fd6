"""What the matrix concludes about simulated servers, each with a known trouble or none."""

import pytest

from tests.matrix.simulation import DRIVE, Server, Simulation, address
from tutti_native.errors import QualError
from tutti_qual.matrix.survey import survey


def blamed(matrix):
    """The kind and the devices of each finding that names a cause."""
    named = (each for each in matrix.findings if each.kind != "unclear")
    return [(each.kind, [device.label for device in each.devices]) for each in named]


def drives(server, *numbers):
    return [address(server.drives[number]) for number in numbers]


@pytest.fixture
def own(tmp_path):
    return Server(tmp_path, switches=4, gpus=4, drives=8)


@pytest.mark.parametrize("seed", range(3))
def test_a_sound_server_has_no_findings(server, seed):
    matrix = Simulation(server, noise=0.06, seed=seed).survey()
    assert matrix.findings == [] and "24 drives move" in matrix.summary


def test_two_drives_behind_a_narrow_uplink_are_named_with_it(tmp_path):
    server = Server(tmp_path, behind_x4=(2, 3))
    (finding,) = Simulation(server, noise=0).survey().findings
    assert not finding.fault and finding.text.startswith(
        "Drives 0000:17:00.0 and 0000:18:00.0 share the 16 GT/s x4 uplink of switch 0000:30:00.0 "
        "and get 51% of their speed alone. They fill it"
    )


def test_staged_reads_fill_each_switchs_uplink(server):
    findings = Simulation(server, staged=True).survey().findings
    assert [link.id for each in findings for link in each.links] == [*map(address, server.switches)]
    assert {len(each.devices) for each in findings} == {6}


def test_a_narrow_uplink_is_told_from_the_full_one_above_it(tmp_path):
    server = Server(tmp_path, switches=2, gpus=2, drives=16, behind_x4=(2, 3))
    found = {x.links[0].id: len(x.devices) for x in Simulation(server).survey(gpus=0).findings}
    assert found == {"0000:30:00.0": 2, "0000:11:00.0": 8, "0000:41:00.0": 8}


def test_the_socket_link_is_told_from_the_cost_of_passing_a_cpu(server):
    first, second = Simulation(server, socket_link=2000, through_cpu=4000).survey().findings
    assert "cross the link between sockets 0 and 1 are slow: 96 pairs" in first.text
    assert "through a CPU are slow: 48 pairs" in second.text
    assert not first.fault and not second.fault


def test_a_bad_slot_is_named_with_its_link(own):
    own.train(own.drives[5], 2)
    (finding,) = Simulation(own).survey().findings
    assert finding.fault and f"fills the 16 GT/s x2 link of {drives(own, 5)[0]}" in finding.text


def test_a_slow_drive_on_a_sound_link_does_not_put_the_blame_on_the_link(own):
    matrix = Simulation(own, speeds={5: 2000}).survey()
    assert blamed(matrix) == [("device", drives(own, 5))]
    assert "link" not in matrix.findings[0].text


def test_slow_drives_are_named_even_where_they_are_most(own):
    matrix = Simulation(own, speeds=dict.fromkeys((0, 1, 2, 3, 4, 5, 6), 2000)).survey(gpus=0)
    assert sorted(x for _, each in blamed(matrix) for x in each) == drives(own, *range(7))


def test_a_drive_of_a_slower_model_is_not_at_fault(own):
    layout = own.layout()
    object.__setattr__(layout.drives[5], "model", "ACME 3100")
    assert survey(layout, Simulation(own, speeds={5: 2000}).run).findings == []


def test_a_gpu_on_a_narrow_link_is_named(own):
    own.train(own.gpus[2], 4)
    first = Simulation(own).survey().findings[0]
    assert first.fault and "GPU 2 copies" in first.text and "x4 link of GPU 2" in first.text


def test_a_gpu_that_copies_well_and_takes_peer_writes_slowly_is_named(own):
    (finding,) = Simulation(own, into_gpu={3: 1500}).survey().findings
    assert finding.fault and "involve GPU 3 are slow" in finding.text


def test_a_narrow_uplink_is_named_and_not_each_device_behind_it(own):
    own.train(own.switches[1], 2)
    findings = Simulation(own).survey().findings
    assert {link.id for each in findings for link in each.links} == {address(own.switches[1])}


def test_a_limit_that_every_pair_meets_is_the_paths(own):
    matrix = Simulation(own, into_gpu=dict.fromkeys(range(4), 2500)).survey()
    assert blamed(matrix) == [("path", [])]


@pytest.mark.parametrize("groups", [[(0, 1)], [(1, 6)], [(0, 2), (1, 3)], [(0, 3, 5)]])
def test_drives_that_share_a_hidden_limit_are_named_and_no_link_is(own, groups):
    matrix = Simulation(own, hidden=dict.fromkeys(groups, DRIVE)).survey()
    assert sorted(blamed(matrix)) == [("shared", drives(own, *group)) for group in groups]
    assert not any(each.links for each in matrix.findings)


@pytest.mark.parametrize(
    "trouble", [{"one_pair": {(3, 2): 1500}}, {"whole_host": 4 * DRIVE}, {"whole_host": DRIVE}]
)
@pytest.mark.parametrize("staged", [False, True])
def test_what_the_figures_do_not_explain_is_said_to_be_unclear(own, trouble, staged):
    matrix = Simulation(own, staged, **trouble).survey()
    assert matrix.findings and not any(each.links for each in matrix.findings if each.fault)
    assert all("do not single out a cause" in each.text for each in matrix.findings)


def test_two_causes_that_fit_alike_are_both_given(small):
    (finding,) = Simulation(small, socket_link=2000).survey(gpus=1, drives=3).findings
    assert finding.kind == "unclear"
    assert "between sockets" in finding.text and drives(small, 2)[0] in finding.text


def test_one_drive_that_slows_when_several_gpus_read_it_is_not_called_sound(small):
    sound = Simulation(small).run
    matrix = survey(small.layout(drives=1), lambda flows: [x / len(flows) for x in sound(flows)])
    assert [each.kind for each in matrix.findings] == ["unclear"]


def test_a_flow_that_moved_nothing_is_an_error(small):
    with pytest.raises(QualError, match="no data moved from drive 0000:14:00"):
        Simulation(small, speeds={0: 0}).survey()


GUEST = {"whole_host": 100, "noise": 0.15, "stalls": 0.3}


@pytest.mark.slow
@pytest.mark.parametrize("staged", [False, True])
def test_a_guests_shared_and_stalling_cpu_is_never_blamed_on_a_device_or_a_link(small, staged):
    for seed in range(100):
        matrix = Simulation(small, staged, **GUEST, seed=seed).survey(emulated=True)
        assert blamed(matrix) == [], seed


@pytest.mark.slow
def test_a_guests_throttles_are_named_through_that_noise(small):
    throttles = {"speeds": {0: 12, 1: 3, 2: 12, 3: 12}, "hidden": {(2, 3): 12}}
    for seed in range(100):
        matrix = Simulation(small, **GUEST, **throttles, seed=seed).survey(emulated=True)
        expected = [("device", drives(small, 1)), ("shared", drives(small, 2, 3))]
        assert blamed(matrix) == expected, seed


def test_a_cpu_that_slows_every_flow_alike_does_not_tie_a_drive_to_its_slower_neighbour(small):
    sound = Simulation(small, speeds={0: 12, 1: 3, 2: 12, 3: 12}).run

    def crowded(flows):
        return [rate / len(flows) for rate in sound(flows)]

    assert blamed(survey(small.layout(emulated=True), crowded)) == [("device", drives(small, 1))]
