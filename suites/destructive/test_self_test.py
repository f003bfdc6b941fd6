"""The drive's own short self-test.

It changes no data, but it takes up to two minutes, slows the drive and pushes the oldest result out
of its log. So only a scratch drive is asked for one.
"""

import pytest

from tutti_qual.drive.self_test import SHORT_SECONDS, run_short

pytestmark = [pytest.mark.destructive, pytest.mark.stock, pytest.mark.claim("drive-limits")]


@pytest.mark.needs("self_test")
@pytest.mark.timeout(3 * SHORT_SECONDS)
def test_the_short_self_test_passes(controller, bdf, record):
    result = run_short(controller, bdf)
    record.describe(f"{bdf} self-test", f"{result.outcome} at {result.power_on_hours} h")
