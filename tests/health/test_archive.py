"""Which drives get an archive for their vendor, and what is in it."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from tests.runs import qualify, write
from tutti_native.errors import HOST_SETUP, LIMIT_MISSED
from tutti_native.nvme.snapshot import Snapshot
from tutti_qual.drive.surroundings import storage_lines
from tutti_qual.host.kernel_log import KernelLogError
from tutti_qual.reports.model import Planned, Result
from tutti_qual.reports.provenance import Hardware
from tutti_qual.reports.run import Run

DRIVE, OTHER = "0000:08:00.0", "0000:09:00.0"
ARCHIVE = "drive-0000-08-00.0.tar.gz"


def contents(path):
    with tarfile.open(path) as tar:
        return {each.name.partition("/")[2]: tar.extractfile(each).read() for each in tar}


def failure(name="test_a", **fields):
    fields = {"outcome": "failed", "reason": "a reason", "suite": "destructive", **fields}
    return Result(f"destructive/test_udev.py::{name}", DRIVE, **fields)


def finish(folder, *results, evidence=None):
    run = Run.open(folder)
    host = run.begin_host("h", [Planned(x.id, x.target, x.suite) for x in results], False)
    host.record.hardware = Hardware(drives=(DRIVE, OTHER), via=("snvme", "stock"))
    host.evidence.options = ["--seed=7"]
    host.evidence.take(evidence or {})
    for result in results:
        host.add(result)
    run.finish(html=False)
    return sorted(path.name for path in folder.glob("h/*.tar.gz"))


def test_many_failures_make_one_linked_archive_with_each_page_raw_and_decoded(tmp_path, model):
    evidence = {DRIVE: {"before": model.snapshot().files()}}
    failures = [failure(f"test_a[{n}]") for n in range(3)]
    assert finish(tmp_path, *failures, evidence=evidence) == [ARCHIVE]
    files = contents(tmp_path / "h" / ARCHIVE)
    assert files["before/log-02h-smart.bin"] == model.smart().raw
    assert json.loads(files["before/log-c0h-ocp-health.json"])["retired_user_blocks"] == 12
    assert b"Nothing was taken when its tests last ended" in files["README.txt"]
    repeat = f"--seed=7 -k 'test_udev.py and test_a[2]' --tgt={DRIVE} --allow-destructive"
    assert repeat in files["failures.txt"].decode()
    assert f'href="./h/{ARCHIVE}"' in (tmp_path / "index.html").read_text()
    host = json.loads((tmp_path / "verdict.json").read_text())["hosts"]["h"]
    assert host["archives"] == {DRIVE: f"h/{ARCHIVE}"}


@pytest.mark.parametrize(
    ("fields", "archives"),
    [
        ({"subject": "module"}, []),
        ({"subject": "setup"}, []),
        ({"blames": ("gpu",)}, []),
        ({"category": HOST_SETUP}, []),
        ({"reason": "the test left behind on it: queue ids [3]"}, []),
        ({"reason": str(KernelLogError(["a kernel defect: BUG", "newly tainted by an oops"]))}, []),
        ({"reason": str(KernelLogError(["a kernel defect: BUG", "a drive error: x"]))}, [ARCHIVE]),
        ({"outcome": "waived"}, []),
        ({"outcome": "not_run"}, []),
        ({"subject": "module", "blames": ("drive",)}, [ARCHIVE]),
        ({"category": LIMIT_MISSED}, [ARCHIVE]),
        ({"reason": f"{OTHER} lost data"}, ["drive-0000-09-00.0.tar.gz"]),
    ],
)
def test_only_a_drive_at_fault_gets_one(tmp_path, fields, archives):
    assert finish(tmp_path, failure(**fields)) == archives


def test_a_rerun_that_does_not_fail_leaves_the_archive_as_it_was(tmp_path, model):
    finish(tmp_path, failure(), evidence={DRIVE: {"failure": model.snapshot().files()}})
    first = (tmp_path / "h" / ARCHIVE).read_bytes()
    for name in ("test_b", "test_a"):
        finish(tmp_path, failure(name, outcome="passed"))
        assert (tmp_path / "h" / ARCHIVE).read_bytes() == first
    assert f"{DRIVE}, from an earlier run" in (tmp_path / "index.html").read_text()


def test_a_drive_that_falls_silent_shows_no_earlier_page_as_its_last(tmp_path, model):
    evidence = {DRIVE: {"after": model.snapshot().files() | Snapshot(trouble="silent").files()}}
    finish(tmp_path, failure(), evidence=evidence)
    files = contents(tmp_path / "h" / ARCHIVE)
    assert [name for name in files if name.startswith("after/")] == ["after/missing.json"]
    assert b"no log-02h-smart: silent" in files["README.txt"]


@pytest.mark.parametrize(("stock", "archives"), [("passed", []), ("failed", [ARCHIVE])])
def test_a_failure_only_through_snvme_gets_none(tmp_path, stock, archives):
    other = failure("test_a[stock]", outcome=stock, via="stock")
    assert finish(tmp_path, failure(via="snvme"), other) == archives


def test_data_in_a_failed_assertion_is_left_out(tmp_path):
    shown = [b"secret's \" one", bytearray(b"secret's"), b"secret" * 1000]
    finish(tmp_path, failure(reason=f"assert {shown} == 0", detail="secret"))
    assert b"secret" not in b"".join(contents(tmp_path / "h" / ARCHIVE).values())


def test_the_kernel_log_keeps_only_storage_and_this_drives_path():
    kept = [
        "nvme nvme0: I/O 12 QID 3 timeout, aborting",
        "nvme0n1: I/O Cmd(0x2) @ LBA 8, 8 blocks, I/O Error (sct 0x2 / sc 0x81)",
        "critical medium error, dev nvme0n1, sector 8 op 0x0:(READ)",
        "blk_update_request: I/O error, dev nvme0n1, sector 8",
        f"pcieport 0000:00:01.0: AER: Corrected error received: {DRIVE}",
    ]
    dropped = [
        "EXT4-fs error (device nvme0n1): comm cat: path /home/a/salaries",
        "BTRFS warning (device nvme0n1): checksum error on dev /dev/nvme0n1 (path: salaries)",
        "Command line: root=/dev/nvme0n1p2 password=x",
        f"nvme nvme1: pci function {OTHER}",
        "nvme nvme1: I/O 12 QID 3 timeout, aborting",
        "I/O error, dev nvme1n1, sector 8",
    ]
    lines = [f"[    1.000000] {text}" for text in kept + dropped]
    assert storage_lines(lines, [DRIVE]) == lines[: len(kept)]
    assert storage_lines(lines, [DRIVE], ["nvme1n1"])[-1] == lines[-1]
    rebound = [f"[    2.000000] nvme nvme1: {text}" for text in (f"pci function {DRIVE}", "reset")]
    assert storage_lines(lines + rebound, [DRIVE])[-2:] == rebound


SAMPLE = """
    from unittest.mock import MagicMock
    import pytest
    from model import SMART, Model
    from tutti_native.errors import StuckError
    from tutti_qual.drive import heat, health_watch, session

    model = Model()
    heat._reach = lambda *_: model
    health_watch.snapshot_of = lambda *_: model.snapshot()

    def mock(site, record):
        made = MagicMock(finished=False, **{"log.text.return_value": ""})
        made.health = health_watch.HealthWatch(site.target.bdf, record)
        made.health.start()
        made.addresses = lambda: [site.target.bdf]
        made.finish = made.health.check
        return made

    session.DriveSession = mock
    pytestmark = pytest.mark.safe

    @pytest.mark.perf
    def test_hot(): model.set(SMART, kelvin=353)
    def test_wears(): model.set(SMART, available_spare=50)
    def test_sticks(): raise StuckError("a read has not returned")
"""


def run_sample(folder, tests):
    write(folder, "test_sample.py", SAMPLE)
    shutil.copy(Path(__file__).with_name("model.py"), folder)
    run = qualify(folder, "test_sample.py", "--tgt=ffff:ff:00.0", "-k", tests)
    archive = run.folder / "localhost/drive-ffff-ff-00.0.tar.gz"
    assert run.status == 1 and f"archive for the vendor of ffff:ff:00.0: {archive}" in run.output
    return run, contents(archive)


@pytest.mark.slow
def test_a_run_fails_for_heat_and_for_wear_that_no_test_body_saw(tmp_path):
    run, files = run_sample(tmp_path, "hot or wears")
    assert "heat.peak is 80 °C" in run.tests()["test_hot"]["reason"]
    assert run.outcomes()["test_wears"] == "passed" and "fell from 97 to 50" in run.output
    assert b"--seed=0 -m safe --tgt=ffff:ff:00.0\n" in files["failures.txt"]
    smart = (files[f"{x}/log-02h-smart.json"] for x in ("before", "failure", "after"))
    seen = [(x["celsius"], x["available_spare"]) for x in map(json.loads, smart)]
    assert seen == [(40, 97), (80, 97), (80, 50)]


@pytest.mark.slow
def test_a_worker_that_sticks_in_its_first_test_still_hands_over_what_it_has(tmp_path):
    _, files = run_sample(tmp_path, "sticks")
    assert {"before/log-02h-smart.bin", "failure/kernel.log", "failure/pcie.json"} <= files.keys()
    assert b"a read has not returned" in files["failures.txt"]
