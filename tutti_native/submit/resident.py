"""The submission kernel that stays on the device, and takes requests with no launch."""

import math
from collections.abc import Sequence
from contextlib import ExitStack

from tutti_native import traffic
from tutti_native.accel import u64
from tutti_native.accel.streams import WAIT_SECONDS
from tutti_native.cuda.context import Context
from tutti_native.cuda.mailbox import Mailbox
from tutti_native.cuda.program import Program
from tutti_native.cuda.rules import WARP, Shape
from tutti_native.errors import DeadlineError
from tutti_native.resource import Resource
from tutti_native.submit._wire import ffi, lib
from tutti_native.submit.batch import Request, pack_requests
from tutti_native.submit.kernels import SUBMIT
from tutti_native.submit.queues import Queues
from tutti_native.submit.soft import host_address
from tutti_native.submit.volume import IoBuffer, Volume
from tutti_native.waiting import wait_until

MOST_REQUESTS = 128  # IO_DESK_REQUESTS


class _PortableProgram(Resource):
    """What `Program` does, on any vendor's device and without NVIDIA's rules."""

    def __init__(self, volume: Volume, threads: int) -> None:
        self._volume, self._threads = volume, threads
        self.mailbox, self._stream = Mailbox(volume.accel), volume.accel.stream()

    def start(self, time_limit: float, *arguments: bytes) -> None:
        volume = self._volume
        fixed = (self.mailbox.buffer, None, u64(volume.accel.ticks(time_limit)))
        kernel = volume.kernel.module["serve"]
        kernel.launch(self._stream, len(volume.drives), self._threads, *fixed, *arguments)

    def running(self) -> bool:
        return not self._stream.done()

    def stop(self, timeout: float) -> None:
        self.mailbox["stop"] = 1
        self._stream.synchronize(timeout, "the resident submission kernel to stop")

    def close(self) -> None:
        # A free waits for the open streams, under a deadline. So the stream goes last.
        self.mailbox.close()
        self._stream.close()


class Resident(Resource):
    """Holds the first queue of each drive until it is closed, or for `time_limit` seconds.

    With NVIDIA's `context` it runs there, and so on the multiprocessors of a green context.
    Loading and freeing wait for running kernels, so do those first, and close this before the rest.
    """

    def __init__(
        self,
        queues: Queues,
        buffer: IoBuffer | None,
        context: Context | None = None,
        time_limit: float = 60,
    ) -> None:
        if not 0 < time_limit < math.inf:
            raise ValueError(f"the time limit must be a positive number, not {time_limit}")
        volume = queues.volume
        self._queues, self._blocks, self._time_limit = queues, len(volume.drives), time_limit
        self._program: Program | _PortableProgram
        if context:
            cubin = volume.accel.compiler.compile(SUBMIT).read_bytes()
            self._program = Program(context, cubin, "serve", Shape(1, len(volume.drives)))
        else:
            self._program = _PortableProgram(volume, min(queues.threads, WARP))
        mailbox = self._program.mailbox
        self._desk = ffi.cast("struct io_desk *", host_address(mailbox.buffer))
        with ExitStack() as undo:
            undo.enter_context(self._program)
            self._program.start(time_limit, undo.enter_context(queues.lend(None, buffer)))
            undo.callback(self._program.stop, queues.timeout + 30)
            wait_until(lambda: mailbox["ready"], 30, "the resident submission kernel to start")
            self._undo: ExitStack | None = undo.pop_all()

    def run(self, requests: Sequence[Request]) -> None:
        """Do the requests, in no particular order, and wait. Raises as `Queues.finish` does."""
        if not self._undo:
            raise ValueError("the resident kernel is closed")
        if not 0 < len(requests) <= MOST_REQUESTS:
            raise ValueError(f"a message holds 1 to {MOST_REQUESTS} requests, not {len(requests)}")
        reply = lib.io_ask(self._desk, self._blocks, pack_requests(requests), len(requests))
        for request in requests:
            traffic.add(request.size)
        if reply and self._await_reply():
            self._queues.finish()

    def _await_reply(self) -> bool:
        """Returns whether a request failed."""

        def replied() -> bool:
            return bool(lib.io_reply(self._desk, self._blocks) >= 0)

        # The kernel gives up on a command after the queues' timeout, and then replies.
        limit, what = WAIT_SECONDS + self._queues.timeout, "the resident submission kernel's reply"
        wait_until(lambda: replied() or not self._program.running(), limit, what)
        if not replied():
            raise DeadlineError(
                "the resident submission kernel has ended without a reply. "
                f"Its time limit was {self._time_limit:g} s. Close it and start another."
            )
        return bool(lib.io_reply(self._desk, self._blocks))

    def close(self) -> None:
        undo, self._undo = self._undo, None
        if undo:
            undo.close()
