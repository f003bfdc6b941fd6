"""On Linux 7, the kernel's own peer-to-peer path and its own exporter of a BAR."""

import pytest

from tests.runs import qualify
from tutti_qual.paths import SUITES_DIR

pytestmark = pytest.mark.timeout(1500)

APART, ONE, TWO, REDIRECTED = "0000:00:04.0", *(f"0000:c{bus}:00.0" for bus in (3, 4, 5))


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    profile = [f"--inventory={SUITES_DIR.parent}/inventory/profiles.yaml", "--host=peer-to-peer"]
    words = ["-n1", "-m", "destructive", "-k", "p2pdma or vfio"]
    return qualify(tmp_path_factory.mktemp("p2p"), *profile, *words).host("peer-to-peer")


def test_none_is_skipped_and_all_pass(host):
    ours = [test for test in host["tests"] if test["id"].startswith("destructive/")]
    assert ([test["outcome"] for test in ours], host["verdict"]) == (["passed"] * 3, "pass"), ours


def test_the_kernel_allows_only_the_route_that_we_call_direct(host):
    seen = {key: text for key, text in host["environment"].items() if key.startswith("P2PDMA")}
    direct = [f"P2PDMA of {ONE} with {TWO}", f"P2PDMA of {TWO} with {ONE}"]
    assert [seen.pop(key) for key in direct] == ["moved verified data; a direct route"] * 2
    assert seen[f"P2PDMA of {ONE} with {REDIRECTED}"] == "refused; ACS on 0000:c2:02.0"
    assert seen[f"P2PDMA of {APART} with {ONE}"].startswith("refused; no shared switch")
    assert [text.partition(";")[0] for text in seen.values()] == ["refused"] * 10
