"""The runtime contract, on CPU threads."""

import pytest

from ..common.runtime import RuntimeContract

pytestmark = pytest.mark.host


class TestRuntime(RuntimeContract):
    pass
