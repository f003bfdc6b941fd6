"""Saying how far a long run has got, while its own thread is busy with the drive."""

import threading
from collections.abc import Callable

from tutti_native.resource import Resource

EVERY_SECONDS = 60.0


def duration(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours:
        return f"{hours} h {minutes:02} min"
    return f"{minutes} min" if seconds >= 120 else f"{max(seconds, 0):.0f} s"


class Progress(Resource):
    def __init__(self, say: Callable[[str], None], every: float = EVERY_SECONDS) -> None:
        self._say, self._every = say, every
        self._line: Callable[[], str] = lambda: "starting"
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._repeat, daemon=True)
        self._thread.start()

    def show(self, line: Callable[[], str]) -> None:
        """Say it now, and afresh every minute until there is another."""
        self._line = line
        self._say(line())

    def _repeat(self) -> None:
        while not self._ended.wait(self._every):
            self._say(self._line())

    def close(self) -> None:
        self._ended.set()
        self._thread.join(self._every)
