"""Runs that are killed half-way, and then resumed."""

import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.runs import finish, qualify, resume, start, write
from tutti_native.waiting import wait_until
from tutti_qual.cli import main
from tutti_qual.paths import PACKAGES_DIR
from tutti_qual.reports.verdict import read_verdict
from tutti_qual.runner.resume import whole_command

pytestmark = pytest.mark.slow

DRIVE = "ffff:00:00.0"
SAMPLE = """
    import pathlib, pytest, time
    from unittest.mock import MagicMock
    from tutti_native.errors import DATA_CORRUPTION
    from tutti_qual.drive import session

    session.DriveSession = lambda *_: MagicMock(finished=False, **{"log.text.return_value": ""})
    HERE = pathlib.Path(__file__).parent
    pytestmark = pytest.mark.safe

    @pytest.fixture(autouse=True)
    def noted(request, record, site):
        with (HERE / "ran").open("a") as file:
            print(request.node.name, file=file)
        record.describe(f"{site.target.bdf} serial", (HERE / "serial").read_text())
        record.result("doctor::seat", "failed" if (HERE / "loose").exists() else "passed", "loose")

    def test_measures(record): record.measure("sample.speed", 10, "MB/s")
    def test_may_fail(): assert not (HERE / "broken").exists()
    def test_is_waived(): assert False

    def test_waits():
        while (HERE / "hold").exists():
            time.sleep(0.05)

    def test_last(): pass
"""
WRITES = """
    @pytest.mark.destructive
    @pytest.mark.category(DATA_CORRUPTION)
    def test_writes(site): assert not (HERE / "corrupts").exists()

    @pytest.mark.destructive
    def test_writes_again(site): pass
"""
WATCHED = f"""
    import sys
    sys.path.insert(0, {str(PACKAGES_DIR)!r})
    from tests.health.model import SMART, Model
    from tutti_qual.drive import health_watch

    @pytest.fixture(scope="session")
    def watches(): return []

    @pytest.fixture(autouse=True)
    def watched(request, record, site, watches):
        def look(bdf, absent):
            drive = Model()
            drive.set(SMART, media_errors=int((HERE / "worn").exists()))
            return drive.snapshot(absent)

        if not watches:
            health_watch.snapshot_of, bdf = look, site.target.bdf
            watches.append(health_watch.HealthWatch(bdf, record, site.earlier_logs.get(str(bdf))))
            watches[0].start()
        yield
        if request.node.name == "test_last":
            watches[0].check()
"""
ENTRY = {
    "targets": [{"bdf": DRIVE, "serial": "S1"}],
    "limits": {"sample.speed": {"min": 5}},
    "waivers": {"test_sample.py::test_is_waived": "known"},
}
WORDS = ("test_sample.py", "--inventory", "lab.yaml")


def prepare(folder, *flags, sample=SAMPLE):
    write(folder, "test_sample.py", sample)
    write(folder, "lab.yaml", json.dumps({"hosts": {"localhost": ENTRY}}))
    write(folder, "serial", "S1")
    for flag in flags:
        (folder / flag).touch()


def ran(folder):
    """Since it was last asked."""
    names = (folder / "ran").read_text().split() if (folder / "ran").exists() else []
    (folder / "ran").unlink(missing_ok=True)
    return names


def kill_after(folder, test, *words):
    def is_stored():
        if not (folder / "run/verdict.json").exists():
            return False
        results = (
            x for h in read_verdict(folder / "run").hosts.values() for x in h.results.values()
        )
        return any(each.id.endswith(test) and each.ended for each in results)

    (folder / "hold").touch()
    child = start(folder, *WORDS, *words)
    try:
        wait_until(is_stored, 300, f"the result of {test}")
        wait_until(lambda: "test_waits" in (folder / "ran").read_text(), 60, "the next test")
    finally:
        child.kill()
        (folder / "hold").unlink()
    killed = finish(child, folder)
    wait_until(lambda: not is_running(folder), 300, "the worker to end")
    ran(folder)
    return killed


def is_running(folder):
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink() == folder:
                return True
    return False


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("killed")
    prepare(folder)
    kill_after(folder, "test_is_waived")
    shutil.copytree(folder, saved := tmp_path_factory.mktemp("saved"), dirs_exist_ok=True)
    return folder, saved


@pytest.fixture
def killed(original):
    """A sound host's run, just as it was killed."""
    folder, saved = original
    shutil.rmtree(folder)
    return shutil.copytree(saved, folder)


def after(statements):
    return sys.executable, "-c", f"{statements}; import tutti_qual.cli as c; exit(c.main())", "run"


def essence(run):
    host = run.host()
    tests = sorted((x["id"], x["outcome"], x["attempts"]) for x in host["tests"])
    notes = [note for note in host["notes"] if "ended early" not in note]
    return run.status, run.verdict["verdict"], tests, host["measurements"], host["levels"], notes


def test_a_killed_run_resumes_to_the_same_verdict_past_a_torn_line(killed):
    stored = json.loads((killed / "run/verdict.json").read_text())
    assert stored["verdict"] == read_verdict(killed / "run").verdict == "incomplete"
    with (killed / "run/localhost/results.jsonl").open("a") as log:
        log.write('{"follows": "')
    resumed = essence(resume(killed))
    assert ran(killed) == ["test_waits", "test_last"]
    assert resume(killed, program=(sys.executable, "-m", "pytest")).status == 0
    assert ran(killed) == []
    shutil.rmtree(killed / "run")
    assert resumed == essence(qualify(killed, *WORDS)) and resumed[0] == 0


def test_failures_stay_and_are_not_tried_again(tmp_path):
    prepare(tmp_path, "broken", "loose")
    kill_after(tmp_path, "test_is_waived")
    (tmp_path / "broken").unlink()
    (tmp_path / "loose").unlink()
    run = qualify(tmp_path, *WORDS, "--resume=run")
    failed = [name for name, outcome in run.outcomes().items() if outcome == "failed"]
    assert (run.status, sorted(failed)) == (1, ["seat", "test_may_fail"])
    assert ran(tmp_path) == ["test_waits", "test_last"]


@pytest.mark.parametrize(
    ("words", "entry", "why"),
    [
        (["-k", "not last"], {}, "the selection of tests"),
        (["--seed=1"], {}, "an option"),
        ([], {"limits": {}}, "the inventory entry"),
    ],
)
def test_another_command_is_refused_and_touches_nothing(killed, words, entry, why):
    write(killed, "lab.yaml", json.dumps({"hosts": {"localhost": ENTRY | entry}}))
    before = (killed / "run/verdict.json").read_bytes()
    run = qualify(killed, *WORDS, *words, "--resume=run")
    assert run.status == 4 and f"cannot be resumed: {why}" in run.output
    assert (killed / "run/verdict.json").read_bytes() == before and ran(killed) == []


def test_another_version_is_refused(killed):
    run = resume(killed, program=after("import tutti_qual; tutti_qual.__version__ = '9'"))
    assert run.status == 4 and "the version of tutti-qual is not what it was" in run.output


def test_what_another_drive_passed_has_to_run_again(killed):
    write(killed, "serial", "S2")
    run = resume(killed)
    assert (run.status, run.verdict["verdict"]) == (1, "incomplete")
    assert "serial has changed from S1 to S2" in run.tests()["test_measures"]["reason"]
    assert not run.host()["measurements"] and ran(killed) == ["test_waits", "test_last"]
    assert resume(killed).status == 0
    assert ran(killed) == ["test_measures", "test_may_fail", "test_is_waived"]


def test_errors_that_a_drive_logged_before_the_kill_still_fail_it(tmp_path):
    prepare(tmp_path, sample=SAMPLE + WATCHED)
    kill_after(tmp_path, "test_is_waived")
    (tmp_path / "worn").touch()
    run = resume(tmp_path)
    assert run.status == 1
    assert "media error count rose from 0 to 1" in run.tests()["test_last"]["reason"]


def test_a_drive_that_corrupted_data_gets_no_further_write(tmp_path):
    prepare(tmp_path, "corrupts", sample=SAMPLE + WRITES)
    qualify(tmp_path, *WORDS, "-k", "writes", "--allow-destructive")
    assert ran(tmp_path) == ["test_writes"]
    run = resume(tmp_path, "--allow-destructive")
    assert run.status == 1 and ran(tmp_path) == []
    assert "stops further writes" in run.tests()["test_writes_again"]["reason"]


def test_a_waiver_that_has_expired_since_covers_nothing(killed):
    assert resume(killed).status == 0
    later = after("import tutti_qual.reports.waivers as w; w.expired = lambda waiver: True")
    assert resume(killed, program=later).outcomes()["test_is_waived"] == "failed"


def test_the_permission_to_write_is_not_inherited(killed):
    path = killed / "run/verdict.json"
    stored = json.loads(path.read_text())
    stored["invocation"]["argv"] += ["--allow-destructive", "-o", "addopts=--allow-destructive"]
    path.write_text(json.dumps(stored))
    words = ["--resume", str(killed / "run")]
    assert "allow-destructive" not in " ".join(whole_command(words)[1])
    assert "--allow-destructive" in whole_command([*words, "--allow-destructive"])[1]


def test_a_run_of_the_first_release_is_left_as_it_is(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["tutti-qual"])
    shutil.copytree(PACKAGES_DIR / "tests/released/stored/run", tmp_path / "run")
    assert main(["run", "--resume", str(tmp_path / "run")]) == 4
    assert "Repeat that run's command with --report-dir" in capsys.readouterr().err
