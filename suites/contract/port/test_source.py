"""The rules that a Tutti checkout must keep. Each finding is a test of its own."""

import pytest

from tutti_native.accel.calls import CONTRACT
from tutti_native.errors import ABI_MISMATCH
from tutti_qual.portcheck import cmake, device, selector, shims, uapi
from tutti_qual.portcheck.checkout import for_profiles, for_tree

pytestmark = pytest.mark.contract
cases = pytest.mark.port_cases.with_args


@cases(for_profiles(cmake.toolchain_gaps))
def test_toolchain_configures_the_profile(case, expect_none):
    expect_none(case)


@cases(selector.choices)
def test_selector_takes_exactly_one_profile(case, tree, tmp_path, expect_none):
    expect_none(selector.selector_gaps(tree, case, tmp_path))


@cases(for_profiles(shims.shim_gaps, but=("cuda",)))
def test_shim_supplies_every_name(case, tree, record, expect_none):
    reference = shims.supplied(tree, "host")
    if absent := [name for call in CONTRACT if (name := f"cuda{call}") not in reference]:
        record.note(f"host.h lacks {', '.join(absent)}, so no shim was checked for those")
    expect_none(case)


@cases(for_profiles(shims.leftover_errors))
def test_no_error_directive_is_left(case, expect_none):
    expect_none(case)


@cases(for_profiles(device.primitive_gaps))
def test_every_primitive_is_defined(case, expect_none):
    expect_none(case)


@cases(for_profiles(device.weak_fences, but=("host",)))
def test_system_fence_has_system_scope(case, expect_none):
    expect_none(case)


@cases(for_profiles(device.doorbell_gaps, but=("host",)))
def test_doorbell_follows_the_command(case, expect_none):
    expect_none(case)


@cases(for_tree(shims.direct_includes))
def test_no_direct_cuda_include(case, expect_none):
    expect_none(case)


@cases(for_tree(cmake.direct_links))
def test_no_direct_cuda_link(case, expect_none):
    expect_none(case)


@cases(for_profiles(cmake.backend_gaps, but=("host",)))
def test_kernel_backend_fits_the_profile(case, expect_none):
    expect_none(case)


@pytest.fixture(scope="module")
def uapi_findings(tree, tmp_path_factory):
    return list(uapi.uapi_gaps(tree, tmp_path_factory.mktemp("uapi")))


@pytest.mark.category(ABI_MISMATCH)
@cases(uapi.subjects)
def test_uapi_header_matches_the_abi(case, uapi_findings, expect_none):
    expect_none(finding for finding in uapi_findings if finding.subject == case)
