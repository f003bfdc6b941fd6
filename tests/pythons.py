"""The supported Python versions that this machine has."""

import os
import shutil
import subprocess
import sys
from pathlib import Path


def installed_pythons():
    """Interpreters that can make a virtual environment, by minor version, oldest first."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = {}
    for minor in range(10, 16):
        name = f"python3.{minor}"
        for candidate in filter(None, [*pyenv.glob(f"versions/*/bin/{name}"), shutil.which(name)]):
            probe = [candidate, "-c", "import ensurepip"]
            if subprocess.run(probe, capture_output=True, timeout=60).returncode == 0:
                found.setdefault(minor, str(candidate))
    found.setdefault(sys.version_info.minor, sys.executable)
    return dict(sorted(found.items()))
