"""Launches, streams and events, on CPU threads."""

import pytest

from ..common.launch import LaunchContract

pytestmark = pytest.mark.host


class TestLaunch(LaunchContract):
    pass
