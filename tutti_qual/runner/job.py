"""What the supervisor hands a worker. Travels one way, pickled; only plain data comes back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tutti_qual.runner.stops import Stop
from tutti_qual.runner.user_setup import UserSetup
from tutti_qual.site import Site

GREETING = b"tutti-qual worker ready\n"
HEARTBEAT_SECONDS = 5
SILENCE_SECONDS = 60  # without a heartbeat, after which the other side counts as gone
CLEAN_UP_SECONDS = 180  # for an interrupted worker to restore the host


@dataclass(frozen=True)
class Job:
    site: Site
    ids: tuple[str, ...]
    base: Path
    timeout: float  # for a test that sets none of its own
    stop: tuple[int, str] | None = None  # a rung that has failed on this target, and why
    stops: tuple[Stop, ...] = ()  # from failures before this worker began
    setup: UserSetup = field(default_factory=UserSetup)
    files: Mapping[Path, str] = field(default_factory=dict)  # on the host, with their names in ids


def time_limit(item: pytest.Item, default: float, in_body: bool) -> float:
    """How long one phase of the test may last before its worker counts as stuck.

    pytest-timeout goes first, and the rest is for it to take effect. A short timeout of the test's
    own is no measure of how long its drive may take to be bound or put back.
    """
    marker = item.get_closest_marker("timeout")
    own = (marker.args[0] if marker.args else marker.kwargs.get("timeout")) if marker else None
    seconds = float(own or default) if in_body else max(float(own or 0), default)
    return seconds + min(30.0, max(10.0, seconds))


def command(python: str, packages: Path | str, module: str) -> list[str]:
    """Run `module.main()` from the packages in that folder, and never from the working one."""
    start = f"import sys; sys.path[0] = sys.argv.pop(1); import {module} as m; sys.exit(m.main())"
    return [python, "-c", start, str(packages)]
