"""The fence test: can a doorbell overtake the commands that it announces?"""

from enum import Enum
from typing import NamedTuple

from tutti_native.accel import Accelerator
from tutti_native.errors import DeadlineError, QualError
from tutti_native.softctrl import DOORBELL_STRIDE, RingWatch
from tutti_native.submit._wire import lib
from tutti_native.submit.kernels import FENCE, MAX_THREADS, packed
from tutti_native.submit.soft import HOST_PAGE, SQ_ENTRY, host_address, spare_cores, spin_us

COMMANDS = 50_000_000


class Fence(Enum):
    """What comes between the commands and the doorbell."""

    SYSTEM = lib.IO_SYSTEM_FENCE
    DEVICE = lib.IO_DEVICE_FENCE
    NONE = lib.IO_NO_FENCE
    DOORBELL_FIRST = lib.IO_DOORBELL_FIRST  # stale on any hardware, if the watcher works


class Layout(NamedTuple):
    """`threads` publish under each doorbell write: it takes many warps to expose a device fence.

    With `scattered`, each thread writes its own command, as in Tutti. Otherwise the threads write
    whole lines together, as in our kernel.
    """

    rings: int
    threads: int
    depth: int
    watchers: int
    scattered: bool = False


class Published(NamedTuple):
    commands: int
    stale: int
    seconds: float

    @property
    def rate(self) -> float:
        return self.commands / self.seconds


def default_layout(accel: Accelerator) -> Layout:
    """Enough rings to congest the bus: a doorbell overtakes only writes that are held up."""
    if accel.emulated:
        return Layout(rings=2, threads=16, depth=256, watchers=1)
    watchers = min(spare_cores(), 16)
    return Layout(max(watchers, 8), MAX_THREADS, 4096, watchers)


def publish(
    accel: Accelerator, fence: Fence, commands: int, layout: Layout, timeout: float = 30
) -> Published:
    """Publish at least `commands` into host memory, while CPU threads check each one."""
    rings, threads, depth, watchers, scattered = layout
    if (
        min(commands, *layout[:4]) < 1
        or threads > min(depth, MAX_THREADS)
        or commands >= rings << 31
    ):
        raise ValueError(f"cannot publish {commands} commands with {layout}")
    each = -(-commands // (rings * threads)) * threads
    ticks = accel.ticks(timeout)
    with (
        accel.load(FENCE) as module,
        accel.stream() as stream,
        accel.pinned(rings * depth * SQ_ENTRY, HOST_PAGE) as entries,
        accel.pinned(2 * rings * DOORBELL_STRIDE, HOST_PAGE) as doorbells,
        accel.zeros(4) as gave_up,
    ):
        job = packed(
            "io_publish",
            entries=entries.address,
            doorbells=doorbells.address,
            timeout_ticks=ticks,
            gave_up=gave_up.address,
            doorbell_stride=DOORBELL_STRIDE,
            depth=depth,
            commands=each,
            fence=fence.value,
            scattered=scattered,
        )
        addresses = host_address(entries), host_address(doorbells)
        with RingWatch(
            *addresses, rings=rings, depth=depth, threads=watchers, spin_us=spin_us(accel)
        ) as watch:
            start = stream.record()
            module["publish_only"].launch(stream, rings, threads, job)
            end = stream.record()
            end.synchronize(what="the fence test's kernel")
        if ring := int.from_bytes(gave_up.read(), "little"):
            raise DeadlineError(f"ring {ring - 1} waited {timeout:g} s for the CPU to read it")
    if watch.commands != each * rings:
        raise QualError(f"the doorbells announced {watch.commands} of {each * rings} commands")
    return Published(watch.commands, watch.stale, end.seconds_since(start))


def trial(accel: Accelerator, fence: Fence, commands: int) -> Published:
    """The total of `commands` in each of the two ways of writing them."""
    layout = default_layout(accel)
    lines, scattered = (
        publish(accel, fence, commands, layout._replace(scattered=way)) for way in (False, True)
    )
    return Published(
        lines.commands + scattered.commands,
        lines.stale + scattered.stale,
        lines.seconds + scattered.seconds,
    )


def blind_spots(controls: dict[Fence, Published]) -> list[str]:
    """What a clean run with the system fence does not rule out, given these controls."""
    mistakes = {
        Fence.NONE: ("no fence", "a system fence that does nothing"),
        Fence.DEVICE: ("a device-scope fence", "a system fence that only has device scope"),
    }
    return [
        f"With {control}, none of {controls[fence].commands:,} commands was stale, so the fence "
        f"test could not have detected {mistake}"
        for fence, (control, mistake) in mistakes.items()
        if not controls[fence].stale
    ]
