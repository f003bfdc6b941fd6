import pytest

from .holding import keep, memory, page

__all__ = ["keep", "memory", "page"]


@pytest.fixture
def group(device, keep):
    return keep(device.create_group())
