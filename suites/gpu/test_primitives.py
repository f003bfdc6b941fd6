"""What each TUTTI_* macro promises, on each GPU."""

import pytest

from ..common.primitives import PrimitivesContract

pytestmark = pytest.mark.gpu


class TestPrimitives(PrimitivesContract):
    pass
