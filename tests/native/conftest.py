import pytest

from .model_drive import ModelDrive


@pytest.fixture
def model():
    with ModelDrive() as drive:
        yield drive
