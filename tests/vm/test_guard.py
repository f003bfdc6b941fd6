"""Runs the tests in guard/ and holders/ inside VMs of their own."""

from pathlib import Path

import pytest

from tests.runs import qualify
from tutti_qual.vm.kernels import known_series

FOLDER = Path(__file__).with_name("guard")


@pytest.mark.timeout(3600)
def test_the_guard_recovery_and_sharing_hold_on_real_devices(tmp_path):
    run = qualify(
        tmp_path, FOLDER, f"--inventory={FOLDER / 'vm.yaml'}", "--host=guard", "--no-html"
    )
    outcomes = run.outcomes("guard")
    assert {name: each for name, each in outcomes.items() if each != "passed"} == {}
    assert sum("in_use_is_refused" in name for name in outcomes) >= 12
    assert sum("killed_at" in name for name in outcomes) >= 8
    assert run.status == 0


@pytest.mark.timeout(3600)
def test_holders_that_take_no_claim_are_found(tmp_path):
    """On the newest kernel: older ones lack pass-through, and the page cache's rule may change."""
    folder = FOLDER.with_name("holders")
    vm = f"--inventory={folder / 'vm.yaml'}", "--host=holders", f"--vm-kernel={known_series()[-1]}"
    run = qualify(tmp_path, folder, *vm)
    assert set(run.outcomes("holders").values()) == {"passed"}
    assert len(run.outcomes("holders")) >= 22
    assert run.status == 0
