import pytest

from tests.inventory.fake_machine import FakeMachine
from tutti_qual.inventory.loader import InventoryError, load_inventory


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "lab.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_inventory(path)

    return load


@pytest.fixture
def refusal(load, tmp_path):
    """The message for a bad file, from its line number on."""

    def refusal(content):
        with pytest.raises(InventoryError) as caught:
            load(content)
        prefix = f"{tmp_path / 'lab.yaml'}:"
        assert str(caught.value).startswith(prefix)
        return str(caught.value).removeprefix(prefix)

    return refusal


@pytest.fixture
def fake(tmp_path):
    return FakeMachine(tmp_path / "root")
