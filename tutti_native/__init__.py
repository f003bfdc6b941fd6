"""Bindings for snvme, NVMe queues, accelerators and GDS. Usable without pytest."""
