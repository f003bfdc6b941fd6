"""The read engine's contracts, on O_DIRECT files, with plain reads in place of a library."""

import pytest

from ..common.gds_engines import EngineContracts
from ..common.gds_reader import ReaderContracts

pytestmark = pytest.mark.host


class TestEngines(EngineContracts):
    pass


class TestReader(ReaderContracts):
    pass
