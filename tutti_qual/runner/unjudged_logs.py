"""Each drive's logs as they were when last judged, kept for a run that resumes this one.

Without them that run would start from what the drive says then, and miss what it logged before.
"""

import base64
import json
from collections.abc import Mapping
from pathlib import Path

from tutti_native.errors import QualError
from tutti_qual.reports.run import writing
from tutti_qual.reports.text import write_whole

_FILE = ".drive-logs.json"
_IDENTITY = "identify-controller"

Files = Mapping[str, bytes]


def pages_among(files: Files) -> dict[str, bytes]:
    return {k: x for k, x in files.items() if k.startswith((_IDENTITY, "log-", "missing."))}


class UnjudgedLogs:
    def __init__(self, folder: Path, resumed: bool) -> None:
        """`folder` is the host's."""
        self._path = folder / _FILE
        self.pages = self._read() if resumed and self._path.exists() else {}
        if not resumed:
            self.drop()

    def take(self, evidence: Mapping[str, Mapping[str, Files]]) -> None:
        """A worker judges a drive when it reads it `after`, and only notes it `before`."""
        news = {}
        for drive, stages in evidence.items():
            before, after = (pages_among(stages.get(each, {})) for each in ("before", "after"))
            was, now = (x.get(f"{_IDENTITY}.bin") for x in (self.pages.get(drive, {}), before))
            if after or now not in (None, was):
                news[drive] = after or before
        if news:
            self.pages |= news
            with writing(self._path.parent):
                text = json.dumps(self.pages, default=lambda x: base64.b64encode(x).decode())
                write_whole(self._path, text, durable=True)

    def drop(self) -> None:
        with writing(self._path.parent):
            self._path.unlink(missing_ok=True)

    def _read(self) -> dict[str, dict[str, bytes]]:
        try:
            stored = json.loads(self._path.read_bytes()).items()
            return {drive: {k: base64.b64decode(x[k]) for k in x} for drive, x in stored}
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise QualError(
                f"cannot read {self._path}, which has the drives' health from before the run was "
                f"cut short: {error}. Run that host again, without --resume."
            ) from None
