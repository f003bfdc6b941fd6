"""A guest with as many drives as a server has."""

import json

from tests.runs import qualify, write


def test_24_drives_are_measured_together_through_both_accesses(tmp_path):
    drives = [{"size_mib": 2, "queues": 4}] * 24
    host = {"via": ["snvme", "stock"], "vm": {"drives": drives, "slub_debug": False}}
    write(tmp_path, "lab.yaml", json.dumps({"hosts": {"vm": host}}))
    words = "--inventory=lab.yaml", "--host=vm", "-k", "test_several_drives_at_once"
    run = qualify(tmp_path, *words)
    assert (run.status, run.host("vm")["counts"]["passed"]) == (0, 2)
    assert run.host("vm")["environment"]["drives measured together"] == "24"
