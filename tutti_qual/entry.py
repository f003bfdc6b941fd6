"""The pytest entry point. Inert outside a checkout, so other projects keep their own options.

A conftest.py alone is not enough: pytest reads `--inventory /elsewhere/lab.yaml` as a test path
before it has found the conftest that declares the option.
"""

from pathlib import Path

from tutti_qual import aliases

aliases.install()

_ROOT = Path(__file__).resolve().parent.parent
_IN_CHECKOUT = (_ROOT / "suites").is_dir() and Path.cwd().resolve().is_relative_to(_ROOT)

pytest_plugins = ["tutti_qual.fixtures.plugin"] if _IN_CHECKOUT else []
