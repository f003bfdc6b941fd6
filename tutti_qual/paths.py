"""Where the suites and the packages are, in a checkout and when installed."""

from pathlib import Path

# In a checkout these resolve through the package's symlinks to the top-level folders.
SUITES_DIR = (Path(__file__).parent / "suites").resolve()

PACKAGES_DIR = (
    SUITES_DIR.parent if (SUITES_DIR.parent / "tutti_native").is_dir() else SUITES_DIR.parents[1]
)
