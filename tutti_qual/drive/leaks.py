"""The leak verdict, from signals that any snvme gives."""

import contextlib
import os
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from tutti_native.errors import KERNEL_DEFECT, DeadlineError, QualError
from tutti_native.nvme.status import NvmeError
from tutti_native.snvme import Device, DeviceInfo, SnvmeError, abi
from tutti_native.waiting import wait_until
from tutti_qual.drive import module
from tutti_qual.drive.host import huge_pages
from tutti_qual.host.drives import attribute

_SETTLE_SECONDS = 5  # the last close of a file, and udev's look at a disk, come a little later
_EMULATED_PROBE = 8  # queues; filling the whole pool would cost a guest more than most tests do


class LeakError(QualError):
    category = KERNEL_DEFECT


class Scope(NamedTuple):
    """Which host-wide counts are ours alone. Others' work would move the rest."""

    module: bool = False
    nodes: bool = False
    huge_pages: bool = False
    pins: bool = False


def _own_files() -> int:
    """This process's descriptors and mappings of snvme nodes."""
    count = 0
    for fd in os.listdir("/proc/self/fd"):
        with contextlib.suppress(FileNotFoundError):
            count += os.readlink(f"/proc/self/fd/{fd}").startswith(
                (abi.NODE_PREFIX, abi.CONTROL_PATH)
            )
    return count + Path("/proc/self/maps").read_bytes().count(abi.NODE_PREFIX.encode())


def _pinned_pages() -> int:
    """Pages held through pin_user_pages(), which kernels count from 5.7 on."""
    attribute(Path("/proc/sys/vm/stat_refresh"))  # folds in each CPU's share
    text = attribute(Path("/proc/vmstat")) or ""
    acquired, released = (
        int(text.partition(f"nr_foll_pin_{name} ")[2].partition("\n")[0] or 0)
        for name in ("acquired", "released")
    )
    return acquired - released


def counts(scope: Scope) -> dict[str, int]:
    """What a test must not leave more of."""
    found = {"open or mapped snvme files in the test's process": _own_files()}
    if scope.module:
        found["references to snvme"] = module.refcount()
    if scope.huge_pages:
        found["huge pages in use"] = huge_pages() - huge_pages("free")
    if scope.pins:
        found["pinned pages"] = _pinned_pages()
    return found


def grown(before: dict[str, int], scope: Scope, patience: float = _SETTLE_SECONDS) -> list[str]:
    """The counts that stay above what they were."""
    found: list[str] = []

    def settled() -> bool:
        now = counts(scope)
        more = [name for name in now if now[name] > before.get(name, now[name])]
        found[:] = [f"{name}: {before[name]} before, {now[name]} after" for name in more]
        return not found

    with contextlib.suppress(DeadlineError):
        wait_until(settled, patience, "the module to release what the test held")
    return found


class PoolWatch:
    """Whether a node hands out the queue ids that its binding should have."""

    def __init__(self, in_vm: bool) -> None:
        self.suspect = False  # a test may have left the node a pool that outlives the binding
        self._probed = _EMULATED_PROBE if in_vm else None
        self._lost: set[int] = set()

    def newly_lost(self, minor: int, info: DeviceInfo) -> set[int]:
        """The ids that have gone since the last look."""
        free = [qid for qid in info.user_qids if qid not in self._lost]
        lost = missing_qids(minor, info, free[: self._probed])
        self._lost |= lost
        return lost

    def is_stale(self, minor: int, info: DeviceInfo) -> bool:
        """On a new binding: whether the pool is still what an earlier test made of it."""
        self.suspect = False
        try:
            return bool(missing_qids(minor, info, list(info.user_qids)[: self._probed]))
        except NvmeError:  # it offered one of the kernel's own ids
            return True

    def forget(self) -> None:
        self.suspect = False
        self._lost.clear()


def missing_qids(minor: int, info: DeviceInfo, free: list[int]) -> set[int]:
    """Ask for as many queues as there should be `free` ids, and return the ids that never came.

    Ids are handed out lowest first, so `free` may be the start of the pool.
    """
    missing, wanted = set(free), len(free)
    with ExitStack() as stack:
        while wanted:
            group = stack.enter_context(stack.enter_context(Device(minor)).create_group())
            count = min(wanted, group.max_queues)
            rings = [group.host_rings(info.q_depth) for _ in range(count)]
            for size in range(count, 0, -1):
                with contextlib.suppress(SnvmeError):  # modules differ in a short pool's errno
                    missing -= {queue.qid for queue in group.add_queues(rings[:size])}
                    wanted -= size
                    break
            else:
                break
    return missing
