"""cuFile's log, which by default it writes into the working folder."""

import atexit
import os
import re
import shutil
import tempfile
from pathlib import Path

VARIABLE = "CUFILE_LOGFILE_PATH"
# What releases 1.7 to 1.20 say, at the level DEBUG, of a plain or stream call and of a batch.
_BOUNCE = re.compile(r"posix path taken|cufile_posix_(read|write)\b|usePosix: true")


def tells_of_a_bounce(text: str) -> bool:
    return bool(_BOUNCE.search(text))


class Log:
    """Sends the log to a temporary folder, unless the user has chosen its place."""

    def __init__(self) -> None:
        if not os.environ.get(VARIABLE):
            folder = tempfile.mkdtemp(prefix="tutti-qual-cufile-")
            atexit.register(shutil.rmtree, folder, ignore_errors=True)
            os.environ[VARIABLE] = os.path.join(folder, "cufile.log")
        self.path = Path(os.environ[VARIABLE])
        self._seen = self.path.stat().st_size if self.path.is_file() else 0

    def news(self) -> str:
        """What was logged since the last call."""
        if not self.path.is_file():
            return ""
        with self.path.open("rb") as file:
            file.seek(self._seen)
            text = file.read()
        self._seen += len(text)
        return text.decode(errors="replace")
