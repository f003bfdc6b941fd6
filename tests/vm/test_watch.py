"""A run on a guest whose IOMMU translates, and whose kernel logs errors for the path."""

import pytest

from tests.runs import qualify, write

pytestmark = pytest.mark.timeout(900)

DRIVE, PORT, GPU, STRANGER = "0000:43:00.0", "0000:40:00.0", "0000:44:00.0", "0000:45:00.0"
BUS_ERROR = "PCIe Bus Error: severity={}, type=Data Link Layer, (Receiver ID)"
LOGGED = {
    "stranger": f"<3>nvme {STRANGER}: {BUS_ERROR.format('Uncorrected (Fatal)')}",
    "hung": "<3>INFO: task updatedb:9999 blocked for more than 120 seconds.",
    "xid": "<4>NVRM: Xid (PCI:0000:44:00): 79, GPU has fallen off the bus.",
    "iommu": "<3>DMAR: [DMA Write NO_PASID] Request device [44:00.0] fault addr 0xfe801000",
    "corrected": f"<4>nvidia {GPU}: {BUS_ERROR.format('Corrected')}",
    "port": f"<3>pcieport {PORT}: {BUS_ERROR.format('Uncorrected (Fatal)')}",
}
SAMPLE = f"""
    import pathlib, pytest

    pytestmark = [pytest.mark.safe, pytest.mark.stock]

    @pytest.mark.parametrize("name", {list(LOGGED)})
    def test_logs(name):
        pathlib.Path("/dev/kmsg").write_text({LOGGED}[name] + "\\n")

    def test_history(path_watch):
        path_watch.check_history()
"""
LAB = """
    hosts:
      vm:
        vm: {switches: true, iommu: true, drives: [{}, {}]}
        waivers: {"test_sample.py::test_logs[xid]": written for something else}
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("watch")
    write(folder, "test_sample.py", SAMPLE)
    write(folder, "lab.yaml", LAB)
    return qualify(folder, "test_sample.py", "--inventory=lab.yaml", "--host=vm", f"--tgt={DRIVE}")


def test_a_doctor_problem_fails_a_run_that_selected_no_test_of_the_setup(run):
    (result,) = [test for test in run.host("vm")["tests"] if test["id"].startswith("doctor::")]
    assert (result["id"], result["outcome"]) == ("doctor::iommu", "failed")
    assert run.host("vm")["subjects"]["setup"] == "fail" and run.status == 1


@pytest.mark.parametrize(
    ("name", "device"), [("xid", GPU), ("iommu", GPU), ("corrected", GPU), ("port", PORT)]
)
def test_an_error_on_the_path_fails_the_test_and_names_the_device(run, name, device):
    test = run.tests("vm")[f"test_logs[{name}]"]
    assert test["outcome"] == "failed" and f"of {device}" in test["reason"]


def test_trouble_elsewhere_is_a_note(run):
    assert {run.outcomes("vm")[f"test_logs[{name}]"] for name in ("stranger", "hung")} == {"passed"}
    notes = "\n".join(run.host("vm")["notes"])
    assert STRANGER in notes and "updatedb" in notes


def test_an_uncorrected_error_since_boot_fails_the_link_test(run):
    test = run.tests("vm")["test_history"]
    assert test["outcome"] == "failed" and PORT in test["reason"] and STRANGER not in test["reason"]


def test_the_report_shows_the_counters_of_each_bridge(run):
    assert "AER 0 correctable" in run.host("vm")["environment"][f"path {PORT}"]
