import pytest


@pytest.mark.gpu
@pytest.mark.measures("acme.inlet")
def test_the_inlet_is_cool(site, record, pytestconfig):
    seen, most = int(site.host.vars["inlet"]), pytestconfig.getoption("--max-temp")
    record.measure("acme.inlet", seen, "C")
    assert seen <= most, f"the inlet is at {seen} C, and at most {most} C is allowed"
