"""The CPU half of the fence test."""

from tutti_native.resource import Resource
from tutti_native.softctrl._softctrl import ffi, lib
from tutti_native.softctrl.controller import checked, pointer


class RingWatch(Resource):
    """Threads that read each command as soon as its doorbell announces it.

    `commands` and `stale` are known once it is closed.
    """

    def __init__(
        self, entries: int, doorbells: int, *, rings: int, depth: int, threads: int, spin_us: int
    ) -> None:
        fields = (pointer(entries), pointer(doorbells), rings, depth, threads, spin_us)
        started = ffi.new("struct sc_watch **")
        result = lib.sc_watch_start(ffi.new("struct sc_watch_config *", fields), started)
        checked(result, f"watch rings of {depth} entries with {threads} threads")
        self._started = started[0]
        self.commands = self.stale = 0

    def close(self) -> None:
        started, self._started = self._started, None
        if started is not None:
            report = ffi.new("struct sc_watch_report *")
            lib.sc_watch_stop(started, report)
            self.commands, self.stale = report.commands, report.stale
