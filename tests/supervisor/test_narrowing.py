"""Ways of leaving tests out that no option of ours or of pytest shows."""

import os

import pytest

from tests.runs import qualify, write
from tests.supervisor.test_unearned import ABSENT, lab, sample
from tutti_qual.paths import SUITES_DIR

pytestmark = pytest.mark.slow

CHECK = ("--level=check", "--gpu=0", "--accel=host")


def installed(folder, plugin):
    """An environment in which every pytest, a worker too, loads this plugin."""
    write(folder, "site_plugin.py", f"import os, pytest\n{plugin}")
    return {**os.environ, "PYTHONPATH": str(folder), "PYTEST_PLUGINS": "site_plugin"}


def test_a_test_that_a_plugin_skips_is_left_out_unlike_one_that_does_not_apply(tmp_path):
    plugin = "def pytest_itemcollected(item):\n"
    plugin += "    if 'arguments_arrive' in item.name: item.add_marker(pytest.mark.skip('slow'))"
    run = qualify(tmp_path, *CHECK, env=installed(tmp_path, plugin))
    (left_out,) = [x for x in run.host()["left_out"] if "gds-path" not in x["claims"]]
    assert "arguments_arrive" in left_out["id"] and left_out["claims"] == ["gpu-runs"]
    assert run.host()["counts"]["skipped"] > 1
    assert run.verdict["invocation"]["every_file"]
    assert run.host()["environment"]["machine"] == os.uname().nodename


def test_a_file_that_a_plugin_hides_narrows_the_run(tmp_path):
    plugin = "def pytest_ignore_collect(collection_path):\n"
    plugin += "    return collection_path.name == 'test_health.py' or None"
    run = qualify(tmp_path, "-k", "test_snvme_abi", env=installed(tmp_path, plugin))
    assert run.status == 0 and not run.verdict["invocation"]["every_file"]


def test_the_same_command_does_not_forget_a_failure_that_it_left_out(tmp_path):
    plugin = "def pytest_collection_modifyitems(items):\n"
    plugin += "    items[:] = [x for x in items if x.name in os.environ['ONLY'].split()]"
    env = installed(tmp_path, plugin)
    words = SUITES_DIR, sample(tmp_path, "def test_bad(): assert False\ndef test_good(): pass")
    for only in ("test_bad test_good", "test_good"):
        run = qualify(tmp_path, *words, env={**env, "ONLY": only})
        assert (run.status, run.outcomes()["test_bad"]) == (1, "failed")


def test_the_command_shows_what_a_file_of_arguments_held(tmp_path):
    write(tmp_path, "words", "-k\ntest_snvme_abi")
    run = qualify(tmp_path, "@words")
    assert "test_snvme_abi" in run.verdict["invocation"]["argv"]


def test_neither_an_xfail_that_never_ran_nor_a_failed_thread_passes(tmp_path):
    tests = """import threading
@pytest.mark.xfail(run=False)
def test_never(): pass
def test_thread():
    thread = threading.Thread(target=lambda: 1 / 0)
    thread.start()
    thread.join()"""
    run = qualify(tmp_path, sample(tmp_path, tests))
    assert run.outcomes() == {"test_never": "not_run", "test_thread": "failed"}


MOCKED = """
    from unittest.mock import MagicMock
    import pytest
    from tutti_qual.drive import session
    from tutti_qual.drive.health import MediaError

    session.DriveSession = lambda *_: MagicMock(finished=False, **{"log.text.return_value": ""})
    pytestmark = [pytest.mark.safe, pytest.mark.subject("module")]

    @pytest.mark.once
    @pytest.mark.claim("drives-together")
    def test_together(): pass
    def test_module(): raise MediaError("the media error count rose")
"""


@pytest.mark.parametrize(("words", "claims"), [([], True), ([f"--tgt={ABSENT}"], False)])
def test_only_a_run_on_all_scratch_drives_shows_that_they_work_together(tmp_path, words, claims):
    drives = [{"bdf": f"{ABSENT[:-1]}{n}", "serial": f"S{n}", "scratch": True} for n in (0, 1)]
    files = SUITES_DIR, write(tmp_path, "test_sample.py", MOCKED), lab(tmp_path, targets=drives)
    run = qualify(tmp_path, *files, "-k", "test_sample and test_together", *words)
    assert ("drives-together" in run.tests()["test_together"]["claims"]) == claims


def test_a_drives_error_in_a_test_of_the_module_fails_the_drive(tmp_path):
    test = write(tmp_path, "test_sample.py", MOCKED)
    run = qualify(tmp_path, test, f"--tgt={ABSENT}", "-k", "test_module")
    assert run.host()["subjects"] == {"drive": "fail", "module": "incomplete"}
    assert any("other test failed" in each for each in run.host()["levels"]["check"]["missing"])
