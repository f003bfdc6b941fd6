"""Launches, streams and events, on each GPU."""

import pytest

from ..common.launch import LaunchContract

pytestmark = [pytest.mark.gpu, pytest.mark.claim("gpu-runs")]


class TestLaunch(LaunchContract):
    pass
