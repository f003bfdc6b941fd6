"""How many guests a module that keeps crashing is given."""

from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from tutti_qual.runner import host_runner
from tutti_qual.runner.links import Death


@pytest.mark.parametrize(
    ("module_loads", "blamed_on_a_test", "boots"), [(True, 1, 9), (False, 1, 3), (True, 0, 3)]
)
def test_guests_boot_for_as_long_as_tests_get_their_turn(
    monkeypatch, module_loads, blamed_on_a_test, boots
):
    def crash(_):
        del backlog.pending[:blamed_on_a_test]
        return Death("the guest's kernel crashed")

    backlog = SimpleNamespace(pending=[None] * 9, reached_a_test_body=module_loads, run=crash)
    backlog.give_up = lambda *_: backlog.pending.clear()
    monkeypatch.setattr(host_runner, "_connect", connect := MagicMock())
    host_runner._run_in_guests(SimpleNamespace(cancelled=lambda: False), None, [backlog])
    assert connect.call_count == boots
