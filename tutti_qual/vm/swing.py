"""Drives that never settle. QEMU's throttle holds one rate, so its monitor has to change it."""

import itertools
import json
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tutti_qual.vm.hardware import Slot

_SLOW_SHARE = 4


@contextmanager
def swinging(slot: Slot, monitor: socket.socket) -> Iterator[None]:
    """Switch the drive between its `throttle_iops` and a quarter of that, through QMP."""
    drive, ended = slot.drive, threading.Event()
    full = drive.throttle_iops or 0
    unlimited = dict.fromkeys(("bps_rd", "bps_wr", "iops_rd", "iops_wr"), 0)
    limits = {**unlimited, "bps": (drive.throttle_mib_s or 0) << 20}

    def send(command: str, **arguments: object) -> None:
        monitor.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
        monitor.recv(1 << 16)  # or the answers would fill the socket

    def swing() -> None:
        with suppress(OSError):  # QEMU has ended
            send("qmp_capabilities")
            for iops in itertools.cycle((max(full // _SLOW_SHARE, 1), full)):
                if ended.wait(drive.throttle_swing_seconds):
                    return
                for nsid in range(drive.nsid, drive.nsid + drive.namespaces):
                    disk = f"disk{slot.index}n{nsid}"
                    send("block_set_io_throttle", device=disk, iops=iops, **limits)

    threading.Thread(target=swing, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
