"""The read engine's contracts, through the GPU's own library."""

import pytest

from ...common.gds_engines import EngineContracts
from ...common.gds_reader import ReaderContracts

pytestmark = pytest.mark.gpu


class TestEngines(EngineContracts):
    pass


class TestReader(ReaderContracts):
    pass
