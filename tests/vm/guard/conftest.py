import pytest

from tutti_qual.host.drives import describe
from tutti_qual.runner.state import DRIVE_SESSION

from .rig import host_state, lab_site


def pytest_ignore_collect(config):
    """../test_guard.py runs these, in the VM of vm.yaml."""
    return not config.option.inventory or None


@pytest.fixture(autouse=True)
def _guarded(request, site):
    """These tests start runs of their own, so this session lets go of the host first.

    Its kernel-log verdict still applies.
    """
    assert site.in_vm
    request.config.stash[DRIVE_SESSION].finish()


@pytest.fixture
def small(site):
    """The two small drives; the second is a multipath one."""
    return site.host.targets


@pytest.fixture
def lab(site, small):
    """A lab host whose target is the first small drive."""
    return lab_site(site, small[0])


@pytest.fixture
def disk(lab):
    return describe(lab.target.bdf).namespaces[0].path


@pytest.fixture
def restored(lab):
    """Fails the test unless it leaves the guest as it was."""
    before = host_state(lab.target.bdf)
    yield before
    assert host_state(lab.target.bdf) == before
