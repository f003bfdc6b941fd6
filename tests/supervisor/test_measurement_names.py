"""The names that a limit may have come from the tests' `measures` markers."""

from types import SimpleNamespace

import pytest

from tutti_qual.runner.measurement_names import can_be_measured


@pytest.mark.parametrize(
    "name",
    [
        "smart.temperature",
        "cpu.randread.4k.qd32.q1.latency_p99_9",
        "cpu.together.seqread.128k.qd8.q2.slowest_drive",
        "gpu12.threadfence_system.reads",
        "gpu0.gds.1024k.batch8.staged.slots4.cold",
        "soft.host.layerwise.read_by_io_time",
    ],
)
def test_the_suites_names_are_known_without_collecting_them(name):
    assert can_be_measured(name)
    assert not can_be_measured(name + "x") and not can_be_measured(name.replace(".", "_", 1))


def test_a_labs_test_declares_its_own():
    marker = pytest.mark.measures("fan{n}.(rpm|duty %)", "odd(").mark
    item = SimpleNamespace(iter_markers=lambda _: [marker])
    assert all(can_be_measured(name, [item]) for name in ("fan2.rpm", "fan2.duty %", "odd("))
    assert not can_be_measured("fan2.rmp", [item]) and not can_be_measured("fan2.rpm")
