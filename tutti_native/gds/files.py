"""Files of our own in someone else's folder."""

import errno
import os
import shutil
import tempfile
from pathlib import Path

from tutti_native.errors import SetupError
from tutti_native.resource import Resource

# A test must never be what fills a filesystem.
SPARE_BYTES = 64 << 20


def open_direct(path: Path, flags: int) -> tuple[int, bool]:
    """An fd, and whether the filesystem let it be O_DIRECT."""
    try:
        return os.open(path, flags | os.O_DIRECT), True
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    return os.open(path, flags), False


def require_space(folder: Path, size: int) -> None:
    free = shutil.disk_usage(folder).free
    if free < size + SPARE_BYTES:
        raise SetupError(
            f"{folder} has {free >> 20} MiB free, and {(size + SPARE_BYTES) >> 20} MiB are "
            "needed. Make room, or choose another folder."
        )


class Scratch(Resource):
    """A new, uniquely named folder in `parent`. Closing it removes it, and closes its fds."""

    def __init__(self, parent: Path, size: int = 0) -> None:
        try:
            require_space(parent, size)
            self.path = Path(tempfile.mkdtemp(prefix="tutti-qual-gds-", dir=parent)).absolute()
        except OSError as error:
            raise SetupError(
                f"cannot make files in {parent}: {error.strerror}. "
                "Name a writable folder; a test run takes it from --gds-dir or `gds_dir:`."
            ) from None
        self._fds: list[int] = []

    def file(self, data: bytes = b"", at: int = 0) -> Path:
        """A new file with `data` at offset `at`, on the drive and out of the page cache."""
        require_space(self.path, len(data))
        fd, name = tempfile.mkstemp(dir=self.path)
        with open(fd, "wb") as file:
            file.seek(at)
            file.write(data)
            file.flush()
            os.fsync(fd)
            os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        return Path(name)

    def open(self, path: Path, flags: int = os.O_RDONLY) -> int:
        """An O_DIRECT fd, where the filesystem has them."""
        self._fds.append(open_direct(path, flags)[0])
        return self._fds[-1]

    def has_direct_io(self) -> bool:
        with tempfile.NamedTemporaryFile(dir=self.path) as file:
            fd, is_direct = open_direct(Path(file.name), os.O_RDONLY)
            os.close(fd)
        return is_direct

    def close(self) -> None:
        while self._fds:
            os.close(self._fds.pop())
        if self.path.exists():
            shutil.rmtree(self.path)
