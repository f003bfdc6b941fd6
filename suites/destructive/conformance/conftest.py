import pytest

from ...safe.conformance.holding import keep, memory, page
from .probes import huge_page, queues

__all__ = ["huge_page", "keep", "memory", "page", "queues"]


@pytest.fixture
def lacks_two_user_queues(drive):
    return "this test needs two user queue ids" if len(drive.info.user_qids) < 2 else ""


@pytest.fixture
def lacks_four_user_queues(drive):
    return "this test needs four user queue ids" if len(drive.info.user_qids) < 4 else ""
