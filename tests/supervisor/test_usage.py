"""Bad command lines get one message, and no option aims a test at another machine."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.runs import qualify, write

CHECKOUT = Path(__file__).parents[2]
SAMPLE = """
    import pathlib, pytest
    @pytest.mark.safe
    def test_drive(): pathlib.Path("ran").touch()
"""
LAB = """
    version: 1
    hosts:
      a: {ssh: a.invalid}
      b: {vm: {}}
      x: {targets: [{bdf: "ffff:ff:00.0"}]}
      y: {targets: [{bdf: "ffff:ff:00.0"}]}
"""


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "no target was given"),
        (["--tgt", "nvme0"], "'nvme0' is not a PCI address"),
        (["--vm", "--tgt", "0000:99:00.0"], "the VM has no drive at 0000:99:00.0"),
        (["--vm", "-m", "not destructve"], "Did you mean destructive?"),
        (["--vm", "--tx", "popen"], "wrong machine"),
        (["--vm", "--dist", "each"], "wrong machine"),
        (["--vm", "-n", "2", "--dist", "load"], "wrong machine"),
        (["--vm", "-f"], "wrong machine"),
        (["--vm", "-n", "-1"], "-n cannot be -1"),
        (["--vm", "--module-param", "depth"], "is not NAME=VALUE"),
        (["--vm", "--setup-plan"], "Use --collect-only"),
        (["--vm", "--pdb"], "--pdb needs a terminal"),
        (["--vm", "-p", "no:xdist"], "needs the pytest-xdist plugin"),
        (["--inventory", "lab.yaml", "--host", "x", "--host", "y"], "both mean this machine"),
        (["--vm", "--rounds", "0"], "--rounds cannot be 0"),
        (["--vm-kernel", "6.1"], "Add --vm"),
        (["--host", "a"], "Add --inventory"),
        (["--inventory", "lab.yaml"], "Choose with --host: a, b"),
        (["--inventory", "lab.yaml", "--host", "c"], "has no host 'c'"),
        (["--inventory", "lab.yaml", "--host", "all", "--vm"], "a is not a VM"),
        (["--inventory", "lab.yaml", "--host", "all", "--tgt", "01:00.0"], "Give --tgt one --host"),
        (["--inventory", "absent.yaml"], "absent.yaml"),
    ],
)
def test_bad_options_run_nothing(tmp_path, words, message):
    write(tmp_path, "test_sample.py", SAMPLE)
    write(tmp_path, "lab.yaml", LAB)
    run = qualify(tmp_path, "test_sample.py", *words)
    assert run.status == pytest.ExitCode.USAGE_ERROR
    assert run.output.count(message) == 1
    assert "Traceback" not in run.output
    assert not (tmp_path / "ran").exists()


def test_an_unknown_guest_kernel_is_one_message(tmp_path):
    write(tmp_path, "test_sample.py", SAMPLE)
    run = qualify(tmp_path, "test_sample.py", "--vm", "--vm-kernel", "9.99")
    assert (run.status, run.verdict["verdict"]) == (1, "incomplete")
    assert run.output.count("there is no guest kernel '9.99'") == 1
    assert "Traceback" not in run.output


def pytest_in_checkout(*words):
    argv = [sys.executable, "-m", "pytest", "--collect-only", "-q", "-m", "contract", *words]
    return subprocess.run(argv, cwd=CHECKOUT, capture_output=True, text=True, timeout=300)


def test_an_inventory_outside_the_checkout_still_selects_the_suites(tmp_path):
    inventory = write(tmp_path, "lab.yaml", "{version: 1, hosts: {localhost: {}}}")
    done = pytest_in_checkout("--inventory", inventory)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "contract/" in done.stdout


def test_an_ini_file_beside_the_inventory_is_refused(tmp_path):
    inventory = write(tmp_path, "lab.yaml", "{version: 1, hosts: {localhost: {}}}")
    write(tmp_path, "pytest.ini", "[pytest]\naddopts = --allow-destructive")
    done = pytest_in_checkout("--inventory", inventory)
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "pytest.ini" in done.stderr
    assert pytest_in_checkout(f"--inventory={inventory}").returncode == 0
