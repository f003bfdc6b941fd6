"""NVIDIA's own nv-p2p.h, from the distribution's package of its open driver."""

import re
import shutil
from pathlib import Path

from tutti_native.cache import cached
from tutti_native.errors import SetupError
from tutti_qual.toolchain.archive import archive, distribution

# The suite, its components, and the package, of which Ubuntu has one for each driver series.
_SOURCES = {
    "debian": ("trixie", "contrib", r"nvidia-open-kernel-dkms"),
    "ubuntu": ("jammy-updates", "restricted multiverse", r"nvidia-kernel-source-\d+-open"),
}


def nv_p2p_header() -> Path:
    return cached("nvidia-header", _fetch) / "nv-p2p.h"


def _fetch(root: Path) -> None:
    suite, components, pattern = _SOURCES[distribution()[0]]
    with archive([suite], components) as packages:
        names = [name for name in packages.names("nvidia-") if re.fullmatch(pattern, name)]
        if not names:
            raise SetupError(
                f"{suite} ({components}) offers no source of NVIDIA's open driver. "
                "Check that your mirror carries it, and run `make setup` again."
            )
        packages.unpack([max(names)], root / "package")
    shutil.copy(next(root.glob("package/usr/src/*/**/nvidia/nv-p2p.h")), root)
    shutil.rmtree(root / "package")
