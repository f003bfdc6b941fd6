"""Tests of the product that run inside the guest: `pytest tests/guest --vm`."""
