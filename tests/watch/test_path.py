"""The watch on counters, links and GPU health, on an imitation host."""

import shutil
from types import SimpleNamespace

import pynvml
import pytest

from tests.inventory.fake_machine import DRIVE, GPU, GPU_PORT, ROOT_PORT, SWITCH
from tests.watch.test_log import OF_A_DEVICE, PATH, lines
from tutti_native import traffic
from tutti_native.direct import DirectFile
from tutti_qual.host.fabric import Function
from tutti_qual.host.links import tolerated
from tutti_qual.host.log_events import events
from tutti_qual.host.machine import Machine
from tutti_qual.host.path import PathWatch
from tutti_qual.suites.gpu.test_setup import slow_links

TERABYTE = 10**12
OTHER = "pci0000:00/0000:00:02.0/0000:09:00.0"


def count(fake, chain, severity, total):
    fake.set(chain, **{f"aer_dev_{severity}": f"BadTLP {total}\nTOTAL_ERR_COR {total}"})


@pytest.fixture
def host(fake):
    fake.drive(DRIVE)
    fake.drive(OTHER)
    fake.gpu(GPU)
    for chain in (ROOT_PORT, SWITCH, GPU_PORT, GPU, DRIVE, OTHER):
        for severity in ("correctable", "nonfatal", "fatal"):
            count(fake, chain, severity, 0)
    fake.set(f"{ROOT_PORT}/0000:00:01.0:pcie002", driver="")
    return fake


def watching(fake, profile=None):
    watch = PathWatch(Machine(fake.root))
    watch.add("0000:03:00.0")
    watch.add("0000:04:00.0", profile)
    return watch


@pytest.fixture
def nvml(monkeypatch):
    """NVML's answers, by function. The binding's constants and errors stay its own."""
    ecc, xids = [0, 0], []
    answers = {
        "TotalEccErrors": ecc,
        "RemappedRows": (0, 0, 0, 0),
        "RetiredPagesPendingStatus": pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED),
        "PcieReplayCounter": 5,
        "CurrentClocksThrottleReasons": pynvml.nvmlClocksThrottleReasonSwPowerCap,
        "ViolationStatus": SimpleNamespace(violationTime=0),
        "HandleByPciBusId": 1,
    }

    def answer(name):
        def call(_, kind=None, *more):
            if isinstance(answers[name], Exception):
                raise answers[name]
            return answers[name][kind] if more else answers[name]

        return call

    def wait(*_):
        if not xids:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_TIMEOUT)
        return SimpleNamespace(eventData=xids.pop())

    for name in answers:
        monkeypatch.setattr(pynvml, f"nvmlDeviceGet{name}", answer(name))
    for name in ("Init", "Shutdown", "EventSetCreate", "DeviceRegisterEvents"):
        monkeypatch.setattr(pynvml, f"nvml{name}", lambda *_: None)
    monkeypatch.setattr(pynvml, "nvmlEventSetWait_v2", wait)
    answers["xids"] = xids
    return answers


def test_a_quiet_path_gives_nothing_and_the_report_shows_what_was_read(host, nvml):
    with watching(host, "cuda") as watch:
        count(host, OTHER, "fatal", 1)
        assert vars(watch.look(0)) == {"faults": [], "notes": [], "blames": set()}
        facts = watch.readings()
    assert facts["path 0000:04:00.0"] == "16 GT/s x4; AER 0 correctable, 0 nonfatal, 0 fatal"
    assert "PCIe replays: 5" in facts["path 0000:04:00.0 NVML"]


@pytest.mark.parametrize("chain", [ROOT_PORT, GPU_PORT, GPU, DRIVE])
@pytest.mark.parametrize("severity", ["nonfatal", "fatal"])
def test_an_uncorrected_error_fails_once_and_names_its_device(host, chain, severity):
    watch = watching(host)
    count(host, chain, severity, 1)
    assert watch.look(TERABYTE).faults == [f"AER counted 1 {severity} errors at {chain[-12:]}"]
    assert not watch.look(0).faults
    assert len(watch.history().faults) == 1


@pytest.mark.parametrize(
    ("errors", "moved", "fails"), [(1, 1 << 20, True), (10, TERABYTE, False), (40, TERABYTE, True)]
)
def test_corrected_errors_are_judged_against_the_bytes_moved(host, errors, moved, fails):
    count(host, GPU_PORT, "correctable", 1000)
    watch = watching(host)
    count(host, GPU_PORT, "correctable", 1000 + errors)
    found = watch.look(moved)
    (text,) = found.faults if fails else found.notes
    assert text.startswith(f"AER counted {errors} correctable errors at 0000:02:01.0")
    assert bool(found.faults) == fails and not watch.history().faults


def test_a_corrected_error_counts_once_however_many_lines_tell_of_it(host):
    logged = events(lines(dict(OF_A_DEVICE)["a corrected PCIe error"]), PATH)
    watch = watching(host)
    assert "logged 1 corrected errors of 0000:04:00.0" in watch.look(0, logged).faults[0]
    assert not watch.look(TERABYTE, logged * tolerated(TERABYTE)).faults


def test_direct_reads_count_as_bytes_moved(tmp_path):
    (tmp_path / "file").write_bytes(bytes(8192))
    before = traffic.moved()
    with DirectFile(tmp_path / "file", 4096) as file:
        file.read(0, 2)
    assert traffic.moved() - before == 8192


@pytest.mark.parametrize(
    ("chain", "change", "says"),
    [
        (DRIVE, {"current_link_speed": "8.0 GT/s PCIe"}, "fell from 16 GT/s x4 to 8 GT/s x4"),
        (SWITCH, {"current_link_speed": "8.0 GT/s PCIe"}, "0000:01:00.0 fell"),
        (GPU, {"current_link_width": "2"}, "0000:04:00.0 fell"),
        (GPU, {"current_link_speed": "2.5 GT/s PCIe"}, ""),
        (DRIVE, {"current_link_width": "0"}, "has gone down"),
        (GPU, {"config": b"\xff" * 64}, "0000:04:00.0 has fallen off the bus"),
    ],
)
def test_a_link_that_gets_worse_fails_once_unless_a_gpu_idles(host, chain, change, says):
    watch = watching(host)
    host.set(chain, **change)
    assert [says in fault for fault in watch.look(0).faults] == [True] * bool(says)
    assert not watch.look(0).faults


def test_a_gpus_link_that_stays_slow_under_load_is_named(host):
    gpu = Function(host.root / "sys/devices" / GPU)
    host.set(GPU, max_link_speed="32.0 GT/s PCIe")
    assert not list(slow_links(gpu))
    host.set(GPU, current_link_speed="2.5 GT/s PCIe")
    assert list(slow_links(gpu)) == [
        "0000:04:00.0 runs at 2.5 GT/s x4, and could run at 16 GT/s x4"
    ]


def test_counters_that_firmware_hides_are_said_to_be_hidden(host):
    shutil.rmtree(host.root / f"sys/devices/{ROOT_PORT}/0000:00:01.0:pcie002")
    notes = watching(host).look(0).notes
    assert len(notes) == 2 and all("the firmware handles the errors" in note for note in notes)


@pytest.mark.parametrize(
    ("name", "answer", "says", "fails"),
    [
        ("TotalEccErrors", [0, 1], "uncorrected ECC errors rose from 0 to 1", True),
        ("TotalEccErrors", [3, 0], ": corrected ECC errors rose", False),
        ("RemappedRows", (0, 1, 0, 0), "rows remapped for uncorrected errors", True),
        ("RemappedRows", (1, 0, 0, 0), "rows remapped for corrected errors", False),
        ("PcieReplayCounter", 9, "PCIe replays rose from 5 to 9, while", True),
        ("CurrentClocksThrottleReasons", 0x48, "hardware thermal slowdown", True),
        ("CurrentClocksThrottleReasons", 0x20, "thermal throttling", False),
        ("ViolationStatus", SimpleNamespace(violationTime=7 * 10**6), "by heat rose", False),
        ("RemappedRows", pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST), ": lost", True),
    ],
)
def test_what_nvml_reports_is_a_fault_or_a_note(host, nvml, name, answer, says, fails):
    watch = watching(host, "cuda")
    nvml[name] = answer
    found = watch.look(0)
    (text,) = found.faults + found.notes
    assert says in text and "0000:04:00.0" in text and bool(found.faults) == fails


def test_nvml_tells_of_an_xid_and_of_a_fault_from_before_the_run(host, nvml):
    nvml["RemappedRows"] = (0, 8, 0, 1)
    nvml["xids"].append(79)
    faults = watching(host, "cuda").look(0).faults
    assert [fault.rpartition(": ")[2] for fault in faults] == ["Xid 79", "row remapping failed"]


def test_a_gpu_that_nvml_cannot_reach_is_said_to_be_unwatched(host, nvml):
    nvml["HandleByPciBusId"] = pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
    (note,) = watching(host, "cuda").look(0).notes
    assert note.startswith("the health of GPU 0000:04:00.0 is not watched")


def test_amdgpus_counters_are_read_from_sysfs(host):
    def report(uncorrected, replays, heat):
        host.set(f"{GPU}/ras", umc_err_count=f"ue: {uncorrected}\nce: 4", gfx_err_count="ue: 0")
        host.set(f"{GPU}/hwmon/hwmon3", temp2_input=str(heat), temp2_crit="100000")
        host.set(GPU, pcie_replay_count=str(replays))

    report(0, 2, 60000)
    watch = watching(host, "hip")
    assert not watch.look(0).faults
    report(1, 3, 101000)
    found = watch.look(0)
    assert "uncorrected ECC errors rose" in found.faults[0] and "replays" in found.faults[1]
    assert "thermal throttling" in found.notes[0]


@pytest.mark.parametrize(
    ("chain", "subject"), [(DRIVE, "drive"), (GPU, "gpu"), (GPU_PORT, "gpu"), (SWITCH, "setup")]
)
def test_an_error_counts_against_the_subject_that_its_device_serves(host, chain, subject):
    watch = watching(host)
    count(host, chain, "fatal", 1)
    assert watch.look(0).blames == {subject}


def test_a_lone_corrected_error_is_held_against_all_that_has_moved(host):
    watch = watching(host)
    watch.look(TERABYTE // 50)
    for total, fails in ((1, False), (2, True)):
        count(host, DRIVE, "correctable", total)
        assert bool(watch.look(4096).faults) == fails
