"""The rules that a Tutti checkout must keep. Each finding is a test of its own."""

import pytest

from tutti_native.errors import ABI_MISMATCH
from tutti_qual.portcheck import cmake, compiled, device, selector, shims, uapi
from tutti_qual.portcheck.cases import checkout_of, for_profiles, for_tree
from tutti_qual.portcheck.store import remembered

pytestmark = pytest.mark.contract
cases = pytest.mark.port_cases.with_args


def each_profile(rule, but=()):
    return cases(for_profiles(remembered(rule), but))


def selector_cases(site):
    tree, rule = checkout_of(site), remembered(selector.choice_gaps)
    choices = selector.choices(site).items()
    return {name: list(map(tree.located, rule(tree, choice))) for name, choice in choices}


def uapi_cases(site):
    tree = checkout_of(site)
    found = [tree.located(each) for each in remembered(uapi.header_gaps)(tree)] if tree else []
    return {name: [each for each in found if each.subject == name] for name in uapi.subjects(site)}


@each_profile(shims.shim_gaps, but=("cuda",))
def test_shim_supplies_every_name(case, expect_none):
    expect_none(case)


@each_profile(device.primitive_gaps)
def test_every_primitive_is_defined(case, expect_none):
    expect_none(case)


@each_profile(shims.leftover_errors)
def test_no_error_directive_is_left(case, expect_none):
    expect_none(case)


@each_profile(cmake.toolchain_gaps)
def test_toolchain_configures_the_profile(case, expect_none):
    expect_none(case)


def source_cases(site):
    found = for_profiles(remembered(compiled.source_errors))(site)
    if any(isinstance(each, list) for each in found.values()):
        remembered(compiled.limits)(checkout_of(site))  # now, while the parse is at hand
    return found


@cases(source_cases)
def test_sources_have_no_other_error(case, tree, record, expect_none):
    for limit in remembered(compiled.limits)(tree):
        record.note(limit)
    expect_none(case)


@each_profile(device.weak_fences, but=("host",))
def test_system_fence_has_system_scope(case, expect_none):
    expect_none(case)


@each_profile(device.doorbell_gaps, but=("host",))
def test_doorbell_follows_the_command(case, expect_none):
    expect_none(case)


@each_profile(compiled.foreign_code)
def test_no_other_vendor_reaches_the_profile(case, expect_none):
    expect_none(case)


@cases(selector_cases)
def test_selector_takes_exactly_one_profile(case, expect_none):
    expect_none(case)


@cases(for_tree(remembered(shims.direct_includes)))
def test_no_direct_cuda_include(case, expect_none):
    expect_none(case)


@cases(for_tree(remembered(cmake.direct_links)))
def test_no_direct_cuda_link(case, expect_none):
    expect_none(case)


@each_profile(cmake.backend_gaps, but=("host",))
def test_kernel_backend_fits_the_profile(case, expect_none):
    expect_none(case)


@pytest.mark.category(ABI_MISMATCH)
@cases(uapi_cases)
def test_uapi_header_matches_the_abi(case, expect_none):
    expect_none(case)
