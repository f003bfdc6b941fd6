import pytest

from .model import Model


@pytest.fixture
def model():
    return Model()
