"""The software controller, on memory that the caller provides."""

import itertools
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from tutti_native.errors import QualError
from tutti_native.resource import Resource
from tutti_native.softctrl._softctrl import ffi, lib

MAP_PAGE: int = lib.SC_MAP_PAGE
DOORBELL_STRIDE: int = lib.SC_DOORBELL_STRIDE
DOORBELLS_SIZE: int = 2 * (lib.SC_MAX_QUEUES + 1) * DOORBELL_STRIDE

_RULES = {
    "SQ_DOORBELL": "the submission doorbell was given {0}, which is outside the ring",
    "CQ_DOORBELL": "the completion doorbell was given {0}, past what was posted",
    "STALE": "the doorbell came before the command: the slot still held the last lap's",
    "OPCODE": "opcode {0:#04x} is not flush, write or read",
    "RESERVED": "bits {0:#x} are set in a field that must be zero",
    "NAMESPACE": "there is no namespace {0}",
    "ID_IN_USE": "command id {0} is still in use",
    "LBA_RANGE": "the blocks from LBA {0} run past the end",
    "TOO_LARGE": "{0} bytes are more than one command may move",
    "PRP_OFFSET": "PRP entry {0:#x} is misaligned",
    "SGL_TYPE": "an SGL descriptor has the wrong type: {0:#018x}",
    "SGL_LENGTH": "an SGL length does not fit the transfer, by or at {0} bytes",
    "UNMAPPED": "the transfer at bus address {0:#x} leaves the memory mapped for this controller",
    "COPY": "the accelerator's runtime failed a copy with error {0}",
}
_tags = itertools.count()


class ProtocolError(QualError):
    """The submitter broke a rule of the NVMe specification."""


class Copier(NamedTuple):
    """The addresses of SetDevice, MemcpyAsync and StreamSynchronize, and what they take.

    Each controller thread needs a stream of its own that no running kernel holds up.
    """

    set_device: int
    copy: int
    wait: int
    device: int
    to_device: int
    to_host: int
    streams: Sequence[int]


class Faults(NamedTuple):
    """How to misbehave. Each `*_at` picks one command, counting from 1; 0 picks none."""

    reorder: bool = False
    seed: int = 0  # of the order
    delay_us: int = 0
    fail_at: int = 0
    fail_status: int = 0x281  # unrecovered read error
    drop_at: int = 0
    stray_at: int = 0  # completes under a command id that is not in flight
    misplace_at: int = 0  # moves its data one block too far, and reports success


class Counters(NamedTuple):
    commands: int
    bytes_read: int
    bytes_written: int
    prp_lists: int
    sgls: int
    reordered: int
    wraps: int
    violations: int


class Incident(NamedTuple):
    rule: str
    qid: int
    command_id: int
    value: int


def checked(result: int, what: str) -> int:
    if result < 0:
        raise QualError(f"the software controller could not {what}: {os.strerror(-result)}")
    return result


def pointer(address: int) -> Any:
    return ffi.cast("void *", address)


class SoftController(Resource):
    """One namespace on `media`, and queue pairs whose doorbells lie in `doorbells`.

    Both are host addresses; `doorbells` has DOORBELLS_SIZE bytes. They must outlive the controller.
    """

    def __init__(
        self,
        media: int,
        capacity: int,
        doorbells: int,
        *,
        block_size: int = 4096,
        max_transfer: int = 128 << 10,
        depth: int = 1024,
        threads: int = 1,
        spin_us: int = 20,
        copier: Copier | None = None,
    ) -> None:
        if copier and len(copier.streams) < threads:
            raise ValueError(f"{threads} controller threads need as many copy streams")
        config = ffi.new("struct sc_config *")
        config.media, config.doorbells = pointer(media), pointer(doorbells)
        config.blocks, config.block_size = capacity // block_size, block_size
        config.max_transfer, config.depth = max_transfer, depth
        config.threads, config.spin_us = threads, spin_us
        config.tag = 1 + next(_tags) % 0xFFFF
        if copier:
            self._streams = ffi.new("void *[]", [pointer(stream) for stream in copier.streams])
            config.copier = (*map(pointer, copier[:3]), *copier[3:6], self._streams)
        started = ffi.new("struct sc_controller **")
        checked(lib.sc_start(config, started), f"start {threads} threads at depth {depth}")
        self._started = started[0]
        self._violations = 0

    @property
    def _handle(self) -> Any:
        if self._started is None:
            raise ValueError("the software controller is closed")
        return self._started

    def map(self, address: int, size: int, *, on_device: bool = False) -> range:
        """Let the controller reach memory. Returns a bus address for each MAP_PAGE of it."""
        bus = ffi.new("uint64_t *")
        result = lib.sc_map(self._handle, pointer(address), size, on_device, bus)
        checked(result, f"map {size} bytes at {address:#x}")
        return range(bus[0], bus[0] + 2 * MAP_PAGE * -(-size // MAP_PAGE), 2 * MAP_PAGE)

    def unmap(self, pages: range) -> None:
        checked(lib.sc_unmap(self._handle, pages.start), f"unmap {pages.start:#x}")

    def create_queue(self, sq: int, cq: int) -> int:
        """Serve the rings at these host addresses; the CQ must be zeroed. Returns the queue id."""
        return checked(lib.sc_create_queue(self._handle, pointer(sq), pointer(cq)), "add a queue")

    def delete_queue(self, qid: int) -> None:
        checked(lib.sc_delete_queue(self._handle, qid), f"delete queue {qid}")

    @staticmethod
    def doorbell_offsets(qid: int) -> tuple[int, int]:
        """Where the queue's submission and completion doorbells lie in `doorbells`."""
        return 2 * qid * DOORBELL_STRIDE, (2 * qid + 1) * DOORBELL_STRIDE

    def inject(self, faults: Faults) -> None:
        """Replace the faults in force, and start counting commands afresh."""
        lib.sc_set_faults(self._handle, ffi.new("struct sc_faults *", faults._asdict()))

    def counters(self) -> Counters:
        report = self._report()
        return Counters(*(getattr(report.counters, name) for name in Counters._fields))

    def first_violation(self) -> Incident | None:
        report = self._report()
        return _incident(report.first_violation)

    def dropped(self) -> Incident | None:
        """The command whose completion `drop_at` withheld. Its `value` is the LBA."""
        report = self._report()
        return _incident(report.dropped)

    def check(self) -> None:
        """Raise ProtocolError if a command or doorbell has broken a rule since the last check."""
        before, self._violations = self._violations, self.counters().violations
        if self._violations > before and (first := self.first_violation()):
            raise ProtocolError(
                f"the software controller saw {self._violations} protocol violations. "
                f"The first, on queue {first.qid} with command id {first.command_id}: "
                f"{_RULES[first.rule].format(first.value)}."
            )

    def _report(self) -> Any:
        report = ffi.new("struct sc_report *")
        lib.sc_get_report(self._handle, report)
        return report

    def close(self) -> None:
        started, self._started = self._started, None
        if started is not None:
            lib.sc_stop(started)


def _incident(found: Any) -> Incident | None:
    rule = ffi.string(ffi.cast("enum sc_rule", found.rule)).removeprefix("SC_RULE_")
    return Incident(rule, found.qid, found.command_id, found.value) if found.qid else None
