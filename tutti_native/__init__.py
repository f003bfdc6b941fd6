"""Bindings for snvme, NVMe queues, accelerators and GDS. Usable without pytest.

PYTEST_DONT_REWRITE: the command imports it before pytest starts.
"""
