import pytest

from tests.matrix.simulation import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """8 GPUs and 24 drives on four switches. Tests leave it as it is."""
    return Server(tmp_path_factory.mktemp("server"))


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """As in the VM: a switch with a GPU and two drives on each socket."""
    return Server(tmp_path_factory.mktemp("small"), switches=2, gpus=2, drives=4)
