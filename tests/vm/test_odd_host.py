"""A lab of three VMs, with no limit given."""

import pytest

from tests.runs import qualify, write
from tutti_qual.paths import SUITES_DIR
from tutti_qual.vm.kernels import find_kernel, known_series

SWEEP = "destructive/performance/test_throughput.py"
THROTTLED = "0000:00:05.0"
# Load on this machine would have to slow the sound drives twentyfold to hide the throttle.
LAB = """
version: 1
x-delivery: &delivery {via: [stock], expect: {drives: 2}}
hosts:
  sound: {<<: *delivery, vm: {drives: [{}, {}]}}
  short: {<<: *delivery, vm: {drives: [{}]}}
  odd: {<<: *delivery, vm: {kernel: "SERIES", drives: [{}, {throttle_mib_s: 4}]}}
"""

pytestmark = pytest.mark.timeout(3600)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd-host")
    other = next(x for x in reversed(known_series()) if find_kernel(x) != find_kernel(None))
    inventory = write(folder, "lab.yaml", LAB.replace("SERIES", other))
    options = [f"--inventory={inventory}", "--host=all", "-n1", "-k", "test_sweep and seqread"]
    return qualify(folder, *options, SUITES_DIR / SWEEP)


def named(lab, host, kind):
    return {(x["name"], x["device"]) for x in lab.host(host)["differences"] if x["kind"] == kind}


def test_another_kernel_shows_and_its_like_do_not(lab):
    assert ("kernel", None) in named(lab, "odd", "configuration")
    assert named(lab, "sound", "configuration") == set()
    assert named(lab, "short", "configuration") == {("number of drives", None)}
    assert "odd: The kernel is " in lab.output


def test_a_host_short_of_a_drive_fails_through_expect(lab):
    assert lab.host("short")["subjects"]["setup"] == "fail"
    assert "expected 2 drives, and found 1" in str(lab.host("short")["new_failures"])
    assert "setup" not in [name for name, x in lab.host("sound")["subjects"].items() if x == "fail"]


def test_a_throttled_drive_is_named(lab):
    assert THROTTLED in {device for _, device in named(lab, "odd", "measurement")}
