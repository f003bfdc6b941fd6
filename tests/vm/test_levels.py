"""A level on a real guest, earned in two parts."""

from tests.runs import qualify, write


def check(folder, *words):
    write(folder, "lab.yaml", "hosts: {vm: {vm: {drives: [{size_mib: 64}]}}}")
    return qualify(folder, "--level=check", "--inventory=lab.yaml", "--vm", *words)


def test_a_narrowed_level_is_incomplete_until_the_rest_has_run(tmp_path):
    narrowed = check(tmp_path, "-k", "not test_smart")
    assert (narrowed.status, narrowed.verdict["verdict"]) == (1, "incomplete")
    assert narrowed.host("vm")["levels"]["check"]["missing"] == [
        "each drive is healthy: 1 test left out"
    ]
    whole = check(tmp_path, "-k", "test_smart")
    level = whole.host("vm")["levels"]["check"]
    assert whole.status == 0 and level["met"] and level["emulated"]
    assert "module" not in whole.host("vm")["environment"]
