"""One run over a lab in which most hosts are in some kind of trouble."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.pythons import installed_pythons
from tests.runs import qualify, write
from tutti_native.waiting import wait_until

SAMPLE = """
    import ctypes, os, pathlib, signal, sys, time
    import pytest
    from tutti_native.waiting import wait_until

    HERE = pathlib.Path(__file__).parent

    @pytest.fixture(scope="session")
    def changed(site):
        yield
        (HERE / f"restored-{site.host.name}").touch()

    def first_result_arrived():
        results = HERE.glob("run/dies/allure-results/*-result.json")
        return any('"status": "passed"' in each.read_text() for each in results)

    def kill_our_sshd():
        pid = os.getpid()
        while not pathlib.Path(f"/proc/{pid}/comm").read_text().startswith("sshd"):
            pid = int(pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
        os.kill(pid, signal.SIGKILL)

    @pytest.mark.contract
    def test_first(changed, record):
        import tutti_native.nvme.pattern
        record.describe("python", sys.version_info.minor)
        record.describe("suite", tutti_native.__file__)

    @pytest.mark.contract
    def test_second(site):
        if site.host.name == "dies" and not (HERE / "mended").exists():
            (HERE / "cut-off-worker").write_text(str(os.getpid()))
            wait_until(first_result_arrived, 120, "sshd to pass the first result on")
            kill_our_sshd()
            time.sleep(300)
        if site.host.name == "crashes":
            ctypes.string_at(8)
        assert site.host.name != "fails"

    @pytest.mark.contract
    def test_third(): assert os.environ["PYTEST_XDIST_WORKER"]

    @pytest.mark.safe
    def test_drive(device):
        with device.create_group() as group:
            assert group.id > 0
"""
REACHABLE = ("good", "fails", "dies", "crashes", "old-python")
OLDEST = next(iter(installed_pythons().items()))


@pytest.fixture(scope="module")
def lab(sshd, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    for name in REACHABLE:
        python = OLDEST[1] if name == "old-python" else os.path.realpath(sys.executable)
        (folder / name).mkdir()
        (folder / name / "python3").symlink_to(python)
        sshd.add_host(name, f"{folder / name}:/usr/bin:/bin")
    sshd.add_host("down", up=False)
    sshd.add_host("refuses", authorised=False)
    hosts = {name: {"ssh": name} for name in (*REACHABLE, "down", "refuses")}
    hosts["guest"] = {"vm": {"drives": [{"size_mib": 64}]}}
    write(folder, "lab.yaml", json.dumps({"version": 1, "hosts": hosts}))
    write(folder, "test_sample.py", SAMPLE)

    def run(*words):
        fixed = ["test_sample.py", "--inventory", "lab.yaml", "--ssh-config", sshd.config]
        return qualify(folder, *fixed, *words)

    first = run("--host", "all", "--max-hosts", "3")
    return folder, first, first.verdict["hosts"], run


def outcomes(host):
    return [test["outcome"] for test in host["tests"]]


def reason(host, index):
    return host["tests"][index]["reason"]


def test_every_host_gets_its_own_verdict(lab):
    _, first, hosts, _ = lab
    assert {name: host["verdict"] for name, host in hosts.items()} == {
        "good": "pass",
        "old-python": "pass",
        "guest": "pass",
        "fails": "fail",
        "crashes": "fail",
        "dies": "incomplete",
        "down": "incomplete",
        "refuses": "incomplete",
    }
    assert first.status == 1
    assert "Traceback" not in first.output


def test_results_earned_before_the_trouble_are_kept(lab):
    hosts = lab[2]
    assert outcomes(hosts["fails"]) == ["passed", "failed", "passed", "skipped"]
    assert outcomes(hosts["crashes"]) == ["passed", "failed", "not_run", "skipped"]
    assert outcomes(hosts["dies"]) == ["passed", "not_run", "not_run", "skipped"]
    assert outcomes(hosts["guest"]) == ["passed"] * 4


def test_each_trouble_is_named(lab):
    hosts = lab[2]
    assert "Connection refused" in reason(hosts["down"], 0)
    assert "Permission denied" in reason(hosts["refuses"], 0)
    assert "the connection was lost" in reason(hosts["dies"], 1)
    assert "Segmentation fault" in reason(hosts["crashes"], 2)


def test_a_host_that_loses_its_connection_cleans_up_by_itself(lab):
    assert wait_until((lab[0] / "restored-dies").exists, 120, "the host to clean up")


def test_a_worker_that_has_nowhere_to_print_still_leaves(lab):
    program = Path("/proc", (lab[0] / "cut-off-worker").read_text(), "exe")
    assert wait_until(lambda: not program.exists(), 60, "the worker to exit")


def test_hosts_run_their_own_copy_of_the_suite_on_their_own_python(lab, sshd):
    facts = lab[2]["old-python"]["environment"]
    assert facts["python"] == str(OLDEST[0])
    assert Path(facts["suite"]).is_relative_to(sshd.cache_of("old-python"))


def test_a_host_is_rerun_into_the_same_report_without_reinstalling(lab, sshd):
    folder, _, before, run = lab
    (installed,) = sshd.cache_of("dies").glob("tutti-qual/suites/*")
    (installed / "witness").touch()
    (folder / "mended").touch()
    after = run("--host", "dies").verdict["hosts"]
    assert after.pop("dies")["verdict"] == "pass"
    assert after == {name: host for name, host in before.items() if name != "dies"}
    assert [path.parent for path in installed.parent.glob("*/witness")] == [installed]
    assert len(list(installed.parent.iterdir())) == 1
