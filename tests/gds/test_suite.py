"""Real runs of the GDS suite on a stand-in hipFile: what passes, and what must not."""

import csv
import os
from pathlib import Path

import pytest

from tests.runs import qualify, write
from tutti_native.errors import SetupError
from tutti_native.gds import files
from tutti_qual.errors import NotApplicableError
from tutti_qual.host.gds import temporary_scratch
from tutti_qual.paths import SUITES_DIR

pytestmark = pytest.mark.slow

SUITE = SUITES_DIR / "gpu/gds"
PATH_TEST = "test_reads_take_the_direct_path[gpu0]"


@pytest.fixture
def run_suite(install, tmp_path, folder):
    def run(selection, *words, **settings):
        install("hip", **{"version": "0.7", **settings})
        options = ["--accel=hip", f"--gds-dir={folder}", "-k", selection]
        finished = qualify(tmp_path, SUITE, *options, *words)
        assert os.listdir(folder) == []
        return finished

    return run


def test_a_sound_library_passes(run_suite):
    run = run_suite("not against_staged and not 67108864", path="direct")
    assert set(run.outcomes().values()) == {"passed"} and len(run.outcomes()) > 130
    assert run.status == 0 and run.host()["emulated"]
    assert run.host()["environment"]["gpu 0 gds path"].startswith("direct: hipFile 0.7.1")


def test_a_bounce_fails_one_test(run_suite):
    run = run_suite("direct_path or (read_fills and one_page)")
    assert [name for name, outcome in run.outcomes().items() if outcome != "passed"] == [PATH_TEST]
    assert run.verdict["verdict"] == "fail"
    assert "is bounced" in run.tests()[PATH_TEST]["reason"]


def test_a_bounce_on_one_gpu_is_named_in_each_folder(run_suite, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("STANDIN_DEVICES", "2")
    (other := tmp_path / "other").mkdir()
    words = ["--gpu=0", "--gpu=1", f"--gds-dir={other}"]
    run = run_suite("direct_path or other_kind", *words, path="direct", bounce="gpu1")
    failed = {name: x["reason"] for name, x in run.tests().items() if x["outcome"] == "failed"}
    assert len(failed) == 2 and all(name.endswith("[gpu1]") for name in failed)
    assert all(f"{x} is bounced" in text for text in failed.values() for x in (folder, other))
    facts = run.host()["environment"]
    for where in ("", f" in {other}"):
        assert [facts[f"gpu {n} gds path{where}"][:7] for n in (0, 1)] == ["direct:", "bounced"]


def test_a_mount_that_bounces_writes_fails_and_one_left_out_is_named(run_suite, folder, tmp_path):
    (slow := tmp_path / "bouncing").mkdir()
    entry = f"{{gds_dir: [{folder}, {slow}, /mnt/third]}}"
    lab = write(tmp_path, "lab.yaml", f"hosts: {{localhost: {entry}}}")
    words = [f"--inventory={lab}", f"--gds-dir={slow}"]
    run = run_suite("direct_path or other_kind", *words, path="direct", bounce="mount")
    (failed,) = [test for test in run.tests().values() if test["outcome"] == "failed"]
    assert f"{slow} is bounced" in failed["reason"] and str(folder) not in failed["reason"]
    assert "Bounced: plain write, unregistered plain write, batch write" in failed["reason"]
    facts = run.host()["environment"]
    assert facts["gpu 0 gds path"].startswith("bounced")
    assert facts["gpu 0 gds folders left out"] == "/mnt/third"


@pytest.mark.parametrize(("fault", "verdict"), [("", "pass"), ("corrupt", "fail")])
def test_the_inventory_accepts_a_bounce_but_no_wrong_byte(run_suite, tmp_path, fault, verdict):
    lab = write(tmp_path, "lab.yaml", "hosts: {localhost: {gds_accept_compat: true}}")
    run = run_suite("direct_path", f"--inventory={lab}", fault=fault)
    assert run.verdict["verdict"] == verdict
    assert run.host()["environment"]["gpu 0 gds path"].startswith(
        "unproven" if fault else "bounced"
    )
    assert ("The inventory accepts this" in run.output) == (not fault)


@pytest.mark.parametrize(
    ("fault", "selection", "words"),
    [
        ("corrupt", "one_page and read_fills or same_bytes and direct", "byte"),
        ("short", "one_page and read_fills or many_threads or read_completes and 16-4096", "short"),
        ("overrun", "one_page and read_fills", "byte 4096 is 0x00"),
        ("lost-write", "one_page and write_changes or write_completes and 5000", "written file"),
        ("padded-count", "stops_at_the_end and 4097", "4097 bytes were due"),
        ("as-reported", "streams and (256-4096 or 1-67108864)", "the queued read"),
        ("crash-at-exit", "exits_cleanly", "Aborted"),
    ],
)
def test_each_fault_fails_its_tests(run_suite, fault, selection, words):
    tests = run_suite(selection, fault=fault).tests().values()
    assert {test["outcome"] for test in tests} == {"failed"}
    assert all(words in test["reason"] for test in tests)


def test_a_library_that_takes_no_file_is_one_setup_error(run_suite):
    run = run_suite("direct_path or one_page", fault="no-udev")
    outcomes = run.outcomes()
    assert outcomes.pop(PATH_TEST) == "failed" and set(outcomes.values()) == {"not_run"}
    assert "hipFile cannot use" in run.output


def test_with_no_folder_the_suite_does_not_apply(tmp_path):
    tests = qualify(tmp_path, SUITE).tests().values()
    assert {(test["outcome"], "--gds-dir" in test["reason"]) for test in tests} == {
        ("skipped", True)
    }


def test_a_missing_or_full_folder_is_refused(tmp_path):
    with pytest.raises(SetupError, match="cannot make files in"):
        files.Scratch(tmp_path / "absent")
    with pytest.raises(SetupError, match="MiB free"):
        files.Scratch(tmp_path, 1 << 60)
    assert os.listdir(tmp_path) == []


INTERRUPTED_TEARDOWN = """
    import pytest

    @pytest.fixture
    def interrupted(gds_scratch):
        yield
        raise KeyboardInterrupt

    @pytest.mark.gpu
    def test_it(gds_scratch, interrupted):
        print(gds_scratch.file(b"x"), file=open(__file__ + ".made", "w"), flush=True)
"""


def test_an_interrupt_during_teardown_leaves_no_folder(install, tmp_path, folder):
    install("hip")
    sample = write(tmp_path, "test_interrupted.py", INTERRUPTED_TEARDOWN)
    qualify(tmp_path, sample, "--accel=hip", f"--gds-dir={folder}")
    assert Path(f"{sample}.made").read_text().startswith(str(folder))
    assert os.listdir(folder) == []


def test_host_tests_move_on_from_a_folder_without_o_direct(tmp_path, folder, monkeypatch):
    real_open, lacking = os.open, tmp_path / "lacking"
    lacking.mkdir()

    def refusing_open(path, flags, *rest, **named):
        if flags & os.O_DIRECT and Path(path).is_relative_to(lacking):
            raise OSError(22, "Invalid argument")
        return real_open(path, flags, *rest, **named)

    monkeypatch.setattr(os, "open", refusing_open)
    with temporary_scratch([lacking, tmp_path / "absent", folder]) as scratch:
        assert scratch.path.parent == folder
    with pytest.raises(NotApplicableError, match="O_DIRECT"):
        temporary_scratch([lacking])
    assert os.listdir(lacking) == []


SMALL_SWEEP = """
    import pytest
    from tutti_native.gds.sweep import sweep

    @pytest.mark.gpu
    def test_sweep(gds, gds_scratch, accel, report_sweep):
        rows = sweep(accel, gds, gds_scratch.path, total=1 << 19, sizes=[65536], repeats=1)
        report_sweep(rows, "bounced", True)
"""


def test_a_sweep_reaches_the_report_as_csv_and_chart(install, tmp_path, folder):
    install("hip")
    sample = write(tmp_path, "test_sweep.py", SMALL_SWEEP)
    run = qualify(tmp_path, sample, "--accel=hip", f"--gds-dir={folder}")
    results = run.folder / "localhost/allure-results"
    (table,) = (path for path in results.glob("*.csv") if "lease_hits" in path.read_text())
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert len(rows) == len(run.host()["measurements"]) == 10
    warm_hits = {row["slots"]: row["lease_hits"] for row in rows if row["phase"] == "warm"}
    assert (warm_hits["0"], warm_hits["8"]) == ("0", "8")
    assert any("direct.cold (bounced)" in chart.read_text() for chart in results.glob("*.svg"))


def test_the_matrix_has_every_folder_and_gpu_and_says_which_pairs_bounced(
    install, folder, tmp_path, monkeypatch
):
    monkeypatch.setenv("STANDIN_DEVICES", "2")
    install("hip", version="0.7", path="direct", bounce="gpu1")
    (other := folder / "other <b>").mkdir()
    lab = write(
        tmp_path, "lab.yaml", "hosts: {localhost: {limits: {matrix.gds.dir1.gpu0: {max: 1}}}}"
    )
    words = ["--accel=hip", "--gpu=0", "--gpu=1", f"--gds-dir={folder}", f"--gds-dir={other}"]
    run = qualify(tmp_path, SUITES_DIR / "gpu/test_matrix.py", f"--inventory={lab}", *words)
    assert (
        "matrix.gds.dir1.gpu0 is" in run.tests()["test_gpus_read_the_folders_through_gds"]["reason"]
    )
    assert f"{folder} into GPU 1 and folder {other} into GPU 1 was bounced" in run.output
    assert f"{other} into GPU 0 was direct" in run.output
    assert "other &lt;b&gt;" in (run.folder / "localhost/matrix.html").read_text()
    assert os.listdir(folder) == [other.name] and os.listdir(other) == []


@pytest.mark.parametrize(
    ("settings", "outcome", "path"),
    [({"fault": "deaf"}, "passed", "unproven"), ({"bounce": "busy"}, "failed", "bounced")],
    ids=["counters that fail their control", "a bounce under load only"],
)
def test_the_matrix_holds_its_pairs_against_the_probes(
    install, folder, tmp_path, settings, outcome, path
):
    install("hip", version="0.7", path="direct", **settings)
    run = qualify(tmp_path, SUITES_DIR / "gpu/test_matrix.py", "--accel=hip", f"--gds-dir={folder}")
    assert f"path of every pair was {path}" in run.output
    assert run.outcomes()["test_gpus_read_the_folders_through_gds"] == outcome
