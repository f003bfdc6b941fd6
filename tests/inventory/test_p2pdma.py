"""When the kernel's answers about peer-to-peer DMA contradict the topology or the ACS finding."""

import pytest

from tests.inventory.fake_machine import DRIVE, DRIVE_PORT, GPU, ROOT_PORT, config_space
from tutti_qual.host.p2pdma import disagreements

APART = "pci0000:00/0000:00:02.0/0000:09:00.0"
REDIRECT = config_space(0x0C)


def judged(fake, near, far):
    """The kernel's answers for a lender on the drive's switch, and for one on another root port."""
    fabric = fake.fabric()
    drive, *lenders = fabric.drives
    return disagreements(fabric, {(drive, lenders[0]): near, (drive, lenders[1]): far})


@pytest.fixture(autouse=True)
def three_drives(fake):
    for chain in (DRIVE, GPU, APART):
        fake.drive(chain)


@pytest.mark.parametrize("far", [False, True])
def test_a_direct_route_must_be_allowed_whatever_lies_above_the_switch(fake, far):
    fake.set(ROOT_PORT, config=REDIRECT)
    assert judged(fake, True, far) == []
    [wrong] = judged(fake, False, True)[:1]
    assert "we see a direct route in a switch, and the kernel refuses it" in wrong


@pytest.mark.parametrize("redirecting", [DRIVE_PORT, DRIVE])
def test_a_redirected_route_is_allowed_only_through_a_trusted_root_complex(fake, redirecting):
    fake.set(redirecting, config=REDIRECT)
    assert judged(fake, False, False) == judged(fake, True, True) == []
    [wrong] = judged(fake, True, False)
    assert f"we see ACS on {redirecting[-12:]}, and the kernel takes it for a direct" in wrong
