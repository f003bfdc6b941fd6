"""Where user queues get no completions at all, that is found once and not waited for again."""

from tutti_native.errors import DeadlineError, SetupError
from tutti_native.snvme import UserQueues
from tutti_qual.drive.target import GuardedDrive

PROBE_SECONDS = 10.0
_STARVED_SECONDS = 1.0


def is_starved(drive: GuardedDrive) -> bool:
    with drive.bound() as device, UserQueues(device, 1, timeout=PROBE_SECONDS) as queues:
        try:
            queues[0].flush()
        except DeadlineError:
            return True
    return False


class CompletionProbe:
    """Tells a command that was lost from a drive on which every command will be."""

    def __init__(self, shadow_doorbells_hidden: bool) -> None:
        self._hidden = shadow_doorbells_hidden
        self._starved: bool | None = None  # until the first probe
        self._suspect = False

    def suspect(self) -> None:
        self._suspect = not self._starved

    def run_if_suspect(self, drive: GuardedDrive) -> None:
        if self._suspect:
            self._suspect = False
            self._starved = is_starved(drive)
            if self._starved:
                drive.node.view.completion_limit = _STARVED_SECONDS

    def require_completions(self, drive: GuardedDrive) -> None:
        self._suspect |= self._starved is None and not self._hidden
        self.run_if_suspect(drive)
        if self._starved:
            cause = (
                "even a flush on a new bind got none. Start from the first test that timed out."
                if self._hidden
                else "this QEMU cannot hide shadow doorbells, and the module turns them on. "
                "Run `make setup` for a QEMU that can."
            )
            raise SetupError(f"user queues get no completions: {cause}")
