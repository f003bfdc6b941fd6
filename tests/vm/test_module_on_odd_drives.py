"""Our module's disk on a drive that stalls, one that fails, and one with a single vector."""

import json
import sys

import pytest

from tutti_native.process import run
from tutti_qual.paths import PACKAGES_DIR

INVENTORY = """
version: 1
hosts:
  odd:
    module: {params: {io_timeout: 5}}
    vm:
      drives: [{fault: stall, queues: 4}, {fault: write-error, queues: 4}, {vectors: 1, queues: 4}]
"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    inventory = tmp_path_factory.mktemp("odd") / "odd.yaml"
    inventory.write_text(INVENTORY)
    vm = [sys.executable, "-m", "tutti_qual", "vm", f"--inventory={inventory}", "--host=odd", "--"]
    inside = [sys.executable, "-m", "tests.kernel.odd_drives"]
    return json.loads(run([*vm, *inside], timeout=1500, cwd=PACKAGES_DIR).stdout)


def test_a_stalled_write_times_out_and_the_disk_recovers(seen):
    assert seen["drives"][0] == {"answer": "ETIMEDOUT", "readable": True, "first": 3}
    assert "resetting the controller" in seen["log"]


def test_a_media_error_reaches_the_caller(seen):
    assert seen["drives"][1] == {"answer": "ENODATA", "readable": True, "first": 3}


def test_a_single_vector_serves_the_admin_queue_and_one_more(seen):
    assert seen["drives"][2] == {"answer": "0", "readable": True, "first": 2}


def test_none_of_it_upsets_the_kernel(seen):
    assert "WARNING" not in seen["log"] and "BUG" not in seen["log"]
