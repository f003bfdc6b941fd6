"""Runs the tests in guard/ inside a VM of their own."""

from pathlib import Path

import pytest

from tests.runs import qualify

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
