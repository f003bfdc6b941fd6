"""The per-user cache of things that are slow to fetch or build."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import IO

from tutti_native.errors import SetupError
from tutti_native.waiting import wait_until


def cache_dir() -> Path:
    """$TUTTI_QUAL_CACHE, else tutti-qual in the XDG cache folder."""
    if chosen := os.environ.get("TUTTI_QUAL_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tutti-qual"


def digest(*parts: str | bytes) -> str:
    """A short cache key over `parts`."""
    total = hashlib.sha256()
    for part in parts:
        data = os.fsencode(part)
        total.update(len(data).to_bytes(8, "little") + data)
    return total.hexdigest()[:16]


def try_lock(file: IO[str]) -> bool:
    """Take an exclusive lock that dies with the process, or say that someone else has it."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def cached(name: str, fill: Callable[[Path], object], timeout: float = 1800) -> Path:
    """The cache folder `name`, made by `fill(folder)` unless a whole one is there.

    `fill` works in the final place, so it may record absolute paths. Concurrent callers wait.
    """
    folder = cache_dir() / name
    whole = folder / ".complete"
    if whole.exists():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = folder.with_name(f"{folder.name}.lock").open("w")
    except OSError as error:
        raise SetupError(
            f"cannot write the cache at {folder.parent}: {error.strerror}. "
            "Set TUTTI_QUAL_CACHE to a writable folder."
        ) from None
    with lock:
        wait_until(lambda: try_lock(lock), timeout, f"another process to finish making {folder}")
        if not whole.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            whole.touch()
    return folder
