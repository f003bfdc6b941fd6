"""Qualifies a host, kernel, SSD and GPU for GPU-direct storage.

PYTEST_DONT_REWRITE: the command is imported before pytest starts.
"""

from tutti_qual import aliases

__version__ = "0.1.0"

aliases.install()
