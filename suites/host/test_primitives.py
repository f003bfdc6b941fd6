"""What each TUTTI_* macro promises, on CPU threads."""

import pytest

from ..common.primitives import PrimitivesContract

pytestmark = pytest.mark.host


class TestPrimitives(PrimitivesContract):
    pass
