"""What a lab adds behaves the same on this machine, in a VM and over ssh."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.runs import qualify, write
from tutti_native.process import run

# `far` cannot confirm that it has the user's files, so it gets a copy. `near` shares them.
HOSTS = ("localhost", "guest", "near", "far")
OWN = {
    "conftest.py": """
        import enum, pytest
        class Mode(enum.Enum):
            fast = "fast"
        def pytest_addoption(parser):
            parser.addoption("--mode", type=Mode)
            parser.addoption("--table")
            parser.addoption("--sensor")
        def pytest_configure_node(node):
            node.workerinput["token"] = "t1"
        @pytest.fixture
        def mode(pytestconfig):
            return pytestconfig.getoption("mode") is Mode.fast
    """,
    "helper.py": "WORD = 'helped'",
    "data.txt": "beside",
    "test_own.py": """
        import pathlib, pytest
        @pytest.mark.contract
        def test_own(record, mode, from_plugin, pytestconfig):
            import helper
            here = pathlib.Path(__file__)
            record.describe("file", here)
            table = pathlib.Path(pytestconfig.getoption("table")).read_text()
            texts = helper.WORD, here.with_name("data.txt").read_text(), table
            assert texts == ("helped", "beside", "named")
            assert mode and from_plugin and pytestconfig.workerinput["token"] == "t1"
            assert pytestconfig.getoption("sensor") == "/etc/passwd"
    """,
}
PLUGIN = "import pytest\n@pytest.fixture\ndef from_plugin(): return True"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An environment that has the sample package."""
    folder = tmp_path_factory.mktemp("acme")
    source = shutil.copytree(Path(__file__).with_name("acme"), folder / "source")
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation"]
    run([*pip, f"--target={folder / 'site'}", source], timeout=300)
    write(folder / "site", "lab_plugin.py", PLUGIN)
    return {**os.environ, "PYTHONPATH": str(folder / "site")}


@pytest.fixture(scope="module")
def everywhere(sshd, installed, tmp_path_factory):
    folder, programs = tmp_path_factory.mktemp("lab"), tmp_path_factory.mktemp("programs")
    for name in ("near", "far"):
        (programs / name).mkdir()
        (programs / name / "python3").symlink_to(os.path.realpath(sys.executable))
        sshd.add_host(name, f"{programs / name}:/usr/bin:/bin")
    (programs / "far/sha256sum").symlink_to("/bin/false")
    ways = {"guest": {"vm": {"drives": [{"size_mib": 64}]}}, "near": {"ssh": "near"}}
    ways["far"] = {"ssh": "far"}
    entry = {"vars": {"inlet": 30, "feeds": 1}, "limits": {"acme.inlet": {"max": 35}}}
    write(folder, "lab.yaml", json.dumps({"hosts": {x: entry | ways.get(x, {}) for x in HOSTS}}))
    (folder / "own").mkdir()
    for name, text in OWN.items():
        write(folder / "own", name, text)
    write(folder, "table.txt", "named")
    words = ["--inventory=lab.yaml", f"--ssh-config={sshd.config}", "--host=all", "--accel=host"]
    words += ["own", Path(installed["PYTHONPATH"], "acme_lab"), "-p", "lab_plugin", "--mode=fast"]
    words += ["--table=table.txt", "--sensor=/etc/passwd"]
    return qualify(folder, *words, env={**installed, "PYTEST_ADDOPTS": "--max-temp 10"})


@pytest.mark.parametrize("host", HOSTS)
def test_a_packages_option_test_and_doctor_check_behave_alike(everywhere, host):
    tests = {each["id"]: each for each in everywhere.host(host)["tests"]}
    inlet = tests["acme_lab/checks/test_inlet.py::test_the_inlet_is_cool"]
    assert inlet["outcome"] == "failed" and "at 30 C, and at most 10 C" in inlet["reason"]
    power = tests["doctor::rack-power[gpu0]"]
    assert power["outcome"] == "failed" and "one power feed" in power["reason"]
    assert [each["name"] for each in everywhere.host(host)["measurements"]] == ["acme.inlet"]


@pytest.mark.parametrize("host", HOSTS)
def test_loose_tests_travel_with_their_conftest_plugin_and_data(everywhere, sshd, host):
    own = everywhere.tests(host)["test_own"]
    assert (own["id"], own["outcome"]) == ("own/test_own.py::test_own", "passed")
    file = Path(everywhere.host(host)["environment"]["file"])
    assert file.is_relative_to(sshd.cache_of("far")) == (host == "far")


def test_a_packages_tests_and_options_need_no_path(tmp_path, installed):
    write(tmp_path, "lab.yaml", "hosts: {localhost: {vars: {inlet: 30, feeds: 2}}}")
    words = ["--inventory=lab.yaml", "--accel=host", "-k", "inlet", "--max-temp", "31"]
    done = qualify(tmp_path, *words, env=installed)
    assert (done.status, done.outcomes()) == (0, {"test_the_inlet_is_cool": "passed"})
    assert done.verdict["invocation"]["every_file"]


def command(env, *words):
    argv = [sys.executable, "-m", "tutti_qual", *map(str, words)]
    return subprocess.run(argv, env=env, capture_output=True, text=True, timeout=300)


def test_the_commands_know_a_packages_vendor_and_check(tmp_path, installed):
    entry = "hosts: {localhost: {gpus: [{index: 0, vendor: acme}], vars: {feeds: 1}}}"
    inventory = write(tmp_path, "lab.yaml", entry)
    assert command(installed, "inventory", inventory).returncode == 0
    assert "unknown vendor" in command(os.environ, "inventory", inventory).stderr
    assert "one power feed" in command(installed, "doctor", "--inventory", inventory).stdout


@pytest.mark.parametrize(
    ("group", "line", "message"),
    [
        ("doctor", "fans = absent:check", "cannot be loaded: ModuleNotFoundError"),
        ("doctor", "iommu = os:getcwd", "one of the doctor's own"),
        ("tests", "ours = os", "names no package"),
        ("vendors", "acme = os:getcwd", "must name a Vendor"),
    ],
)
def test_a_broken_package_stops_the_run(tmp_path, group, line, message):
    (info := tmp_path / "broken-1.dist-info").mkdir()
    write(info, "METADATA", "Name: broken\nVersion: 1")
    write(info, "entry_points.txt", f"[tutti_qual.{group}]\n{line}")
    done = qualify(tmp_path, "-m", "contract", env={**os.environ, "PYTHONPATH": str(tmp_path)})
    assert done.status == pytest.ExitCode.USAGE_ERROR and message in done.output


def test_a_folder_too_large_to_copy_is_refused(tmp_path, sshd, everywhere):
    write(tmp_path, "test_own.py", "def test_own(): pass")
    write(tmp_path, "lab.yaml", "hosts: {far: {ssh: far}}")
    with (tmp_path / "image").open("wb") as file:
        file.truncate(65 << 20)
    words = ["--inventory=lab.yaml", f"--ssh-config={sshd.config}", "--host=far"]
    done = qualify(tmp_path, "test_own.py", *words)
    assert done.outcomes("far") == {"test_own": "not_run"} and "over 64 MiB" in done.output
