"""The runtime contract, on each GPU."""

import pytest

from ..common.runtime import RuntimeContract

pytestmark = pytest.mark.gpu


class TestRuntime(RuntimeContract):
    pass
