import pytest

from tutti_native.accel import Accelerator
from tutti_qual.recorder import Recorder


@pytest.fixture
def host():
    with Accelerator("host") as accel:
        yield accel


@pytest.fixture
def recorder():
    return Recorder()
