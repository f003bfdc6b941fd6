"""The kernel's log and taint, and the verdict on them."""

import os
import re
from collections.abc import Callable, Collection, Sequence

from tutti_native.errors import HOST_SETUP, KERNEL_DEFECT, QualError, SetupError
from tutti_native.resource import Resource
from tutti_qual.host.drives import attribute
from tutti_qual.host.log_events import Event, Interest, events
from tutti_qual.host.log_events import Line as Line
from tutti_qual.host.log_patterns import DRIVE

# Loading an out-of-tree module taints too, so only the bits that mean damage count.
_TAINTS = {4: "a machine check", 5: "a bad page", 7: "an oops", 9: "a warning", 14: "a soft lockup"}
_WARNED = 1 << 9
_CRASH = (
    r"\bBUG\b|\bOops\b|an oops|general protection fault|[Bb]ad page|a machine check"
    r"|list_\w+ (corruption|double add)|refcount_t:|KASAN:|KFENCE:|an uncorrected memory"
)


class KernelLogError(QualError):
    category = KERNEL_DEFECT

    def __init__(self, problems: Sequence[str], is_hardware: bool = False) -> None:
        head = "the kernel reported trouble during this test; its log is attached:"
        super().__init__("\n".join([head, *problems[:10]]))
        self.crashed = any(re.search(_CRASH, each) for each in problems)
        if is_hardware:
            self.category, self.waivable = HOST_SETUP, False


def faults(
    lines: Sequence[Line], names: Callable[[], Collection[str]], only_ours: bool
) -> list[Line]:
    """The lines that show a defect.

    `names` gives the kernel's names for our drives; a line about any other device never counts.
    With `only_ours`, nor does one that names neither our drives nor this process.
    """
    return [event.line for event in events(lines, Interest(names, only_ours)) if event.is_ours]


def _taint() -> int:
    return int(attribute("/proc/sys/kernel/tainted") or 0)


class KernelLog(Resource):
    """What the kernel has said since the last verdict."""

    # The rest of the path. Whoever sets it takes on the corrected errors in `left_over`.
    path: Interest | None = None

    def __init__(self, *, from_boot: bool = False) -> None:
        try:
            self._fd = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            raise SetupError(
                f"cannot read the kernel log at /dev/kmsg: {error.strerror}. Run as root, "
                "outside any container."
            ) from None
        if not from_boot:
            os.lseek(self._fd, 0, os.SEEK_END)
        self._taint = _taint()
        self.restart()

    def restart(self) -> None:
        """Forget what has been judged. What came after it goes to the next verdict."""
        self._lines: list[Line] = []
        self._expected: list[str] = []
        self._overran = False
        self.left_over: list[Event] = []  # trouble that the verdict did not count

    def _read(self) -> list[Line]:
        while True:
            try:
                self._lines.append(Line.parse(os.read(self._fd, 8192)))
            except BlockingIOError:
                return self._lines
            except BrokenPipeError:
                self._overran = True

    def lines(self) -> list[str]:
        """The messages since the test began."""
        return [line.text for line in self._read()]

    def text(self) -> str:
        return "\n".join(map(str, self._read()))

    def expect(self, pattern: str) -> None:
        """Excuse this test for messages that match the regular expression."""
        self._expected.append(pattern)

    def trouble(self, interest: Interest) -> list[Event]:
        return events(self._read(), interest)

    def _excused(self, event: Event) -> bool:
        """A splat names its function, so only a match that includes its keyword excuses it."""
        text = event.line.text
        matches = [found for each in self._expected if (found := re.search(each, text))]
        keyword = re.search(event.kind.pattern, text)
        if event.kind is DRIVE or not keyword or not keyword[0]:
            return bool(matches)
        return any(match.start() <= keyword.start() < match.end() for match in matches)

    def judge(self, names: Callable[[], Collection[str]], *, only_ours: bool) -> None:
        """Raise if the kernel reported a defect that the test did not expect."""
        before, self._taint = self._taint, _taint()
        path = self.path or Interest(set)
        both = path._replace(names=lambda: {*names(), *path.names()}, shared_module=only_ours)
        found, excused = [], []
        for event in events(self._read(), both):
            if self._excused(event):
                excused.append(event.line)
            elif event.is_ours and not (self.path and event.kind.corrected is not None):
                found.append(event)
            else:
                self.left_over.append(event)
        problems = [str(event) for event in found]
        gained = 0 if only_ours else self._taint & ~before
        if any("WARNING" in line.text for line in excused):
            gained &= ~_WARNED
        problems += [f"newly tainted by {why}" for bit, why in _TAINTS.items() if gained >> bit & 1]
        if problems:
            error = KernelLogError(problems, any(event.kind.is_hardware for event in found))
            error.blames = (*map(both.blames, found), *[""] * (len(problems) > len(found)))
            raise error
        if self._overran:
            raise SetupError(
                "the kernel log overran during this test, so a defect may have gone unseen. "
                "Boot with a larger log_buf_len."
            )

    def close(self) -> None:
        fd, self._fd = self._fd, -1
        if fd >= 0:
            os.close(fd)
