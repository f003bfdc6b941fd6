import signal

import pytest

from .model_drive import ModelDrive


@pytest.fixture
def model():
    with ModelDrive() as drive:
        yield drive


@pytest.fixture
def interruptible():
    """A shell starts its background jobs with SIGINT ignored, and Python leaves it so."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)
