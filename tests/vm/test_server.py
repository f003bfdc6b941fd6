"""A guest with as many drives as a server has."""

import json

from tests.runs import qualify, write

# The last nine of the 24: more than eight, on the root bus and behind root ports.
TARGETS = [f"00:{slot:x}.0" for slot in range(0x13, 0x18)] + [f"0{bus}:00.0" for bus in "1234"]


def test_more_than_eight_of_24_drives_are_measured_together(tmp_path):
    vm = {"drives": [{"size_mib": 2, "queues": 4}] * 24, "slub_debug": False}
    write(tmp_path, "lab.yaml", json.dumps({"hosts": {"vm": {"vm": vm}}}))
    words = "--inventory=lab.yaml", "--host=vm", "-k", "test_several_drives_at_once"
    run = qualify(tmp_path, *words, *(f"--tgt={each}" for each in TARGETS))
    assert (run.status, run.host("vm")["counts"]["passed"]) == (0, 1)
    assert run.host("vm")["environment"]["drives measured together"] == "9"
