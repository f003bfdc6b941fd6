"""cuFile's log, which by default it writes into the working folder."""

import atexit
import os
import re
import shutil
import tempfile
from pathlib import Path

VARIABLE = "CUFILE_LOGFILE_PATH"
# At the level DEBUG. Release 1.20 says "posix path taken" of a direct batch too.
_BOUNCED_BATCH = r"cufile_posix_(read|write)\b|usePosix: (true|1)"
_BOUNCED = rf"{_BOUNCED_BATCH}|posix path taken"
_MOST_COMPLAINTS = 3


def tells_of_a_bounce(text: str, *, is_batch: bool = False) -> bool:
    return bool(re.search(_BOUNCED_BATCH if is_batch else _BOUNCED, text))


def complaints(text: str) -> list[str]:
    """The first errors about a file or a transfer. Opening logs some on any host."""
    lines = re.findall(r" ERROR +\S+ (.*\S)", text.partition("cuFileHandleRegister invoked")[2])
    return list(dict.fromkeys(lines))[:_MOST_COMPLAINTS]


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
