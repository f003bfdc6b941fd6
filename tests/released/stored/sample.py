"""Release 0.1.0 ran this as test_sample.py, with lab.yaml, and wrote the folder `run`."""

import os

import pytest

pytestmark = pytest.mark.contract


def test_passes(record):
    record.describe("kernel", "6.1.0")
    record.measure("lab.speed", 10, "MB/s")


def test_fails():
    assert os.path.exists("mended"), "not mended"


def test_waived():
    raise ValueError("a known fault")
