"""Namespaces as they are shipped: each way to a drive serves them, or refuses them by name."""

import json
import sys

import pytest

from tests.vm.odd_formats import INVENTORY, KINDS
from tutti_native.process import run
from tutti_qual.paths import PACKAGES_DIR
from tutti_qual.toolchain.module_build import build_module
from tutti_qual.vm.kernels import find_kernel

pytestmark = pytest.mark.timeout(3600)

NAMES = {
    "type 1": "8 bytes of metadata for each block in a separate buffer (protection information "
    "type 1)",
    "type 2": "in extended LBAs (protection information type 2)",
    "type 3": "64 bytes of metadata for each block in a separate buffer (protection information "
    "type 3)",
    "metadata": "16 bytes of metadata for each block in a separate buffer, and",
    "number 3": "its first namespace is number 3",
    "zoned": "namespace 1 is zoned",
    "extended": "16 bytes of metadata for each block in extended LBAs",
}
REFUSED_BY_STOCK = ("zoned", "extended")


@pytest.fixture(scope="module")
def seen():
    module = build_module(find_kernel(None).headers, faults=True)
    options = [f"--inventory={INVENTORY}", "--host=odd-formats", f"--module-dir={module}"]
    inside = [sys.executable, "-m", "tests.vm.odd_formats"]
    command = [sys.executable, "-m", "tutti_qual", "vm", *options, "--", *inside]
    return json.loads(run(command, timeout=3000, cwd=PACKAGES_DIR).stdout)


@pytest.mark.parametrize("kind", KINDS)
def test_snvme_refuses_it_by_name_before_any_bind(seen, kind):
    assert NAMES[kind] in seen[kind]["snvme"] and NAMES[kind] in seen[kind]["Control.bound"]
    assert not seen[kind]["moved"]
    assert ("--via stock" in seen[kind]["snvme"]) == (kind not in REFUSED_BY_STOCK)


@pytest.mark.parametrize("kind", ["type 1", "type 2", "type 3", "metadata"])
def test_the_stock_driver_serves_metadata_through_its_block_layer_only(seen, kind):
    assert seen[kind]["stock"] == {"nsid": 1, "passes through": False}


def test_the_stock_driver_serves_a_namespace_that_is_not_number_1(seen):
    assert seen["number 3"]["stock"] == {"nsid": 3, "passes through": True}


@pytest.mark.parametrize("kind", REFUSED_BY_STOCK)
def test_what_the_stock_driver_cannot_serve_is_refused_by_name(seen, kind):
    assert NAMES[kind] in seen[kind]["stock"] and "Cure: " in seen[kind]["stock"]


def test_the_command_in_the_refusal_cures_it_and_no_odd_drive_is_borrowed(seen):
    assert "--lbaf=4 " in seen["type 1"]["snvme"] and "--lbaf=0 " in seen["type 2"]["snvme"]
    assert seen["cured"] == {"drives": ["0000:00:05.0"]}


@pytest.mark.parametrize(("kind", "logged"), [("type 1", "8 bytes of meta"), ("zoned", "is zoned")])
def test_our_module_gives_it_no_disk_and_says_why(seen, kind, logged):
    assert seen[kind]["ours"] == ["EFAULT", 0]
    assert any("gets no disk" in x and logged in x for x in seen["log"].splitlines())


@pytest.mark.parametrize("kind", ["type 1", "zoned"])
def test_no_queue_is_made_on_a_module_that_refuses_nothing(seen, kind):
    assert NAMES[kind] in seen[kind]["UserQueues"] and NAMES[kind] in seen[kind]["PeerDrive"]
