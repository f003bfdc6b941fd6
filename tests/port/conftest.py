import pytest

from tests.port.tree import Tree


@pytest.fixture
def tree(tmp_path):
    return Tree.make(tmp_path / "a checkout")
