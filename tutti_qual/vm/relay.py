"""Joining a guest's command to this process's standard streams."""

import os
import socket
import threading
from contextlib import suppress

from tutti_native.errors import QualError
from tutti_native.waiting import wait_until
from tutti_qual.vm.guest import Guest

_FLUSH_SECONDS = 60


def relay(guest: Guest, timeout: float) -> int:
    """Copy the three streams until the command ends, and return its status."""
    threading.Thread(target=_feed, args=(guest.stdin,), daemon=True).start()
    copiers = [
        threading.Thread(target=_drain, args=(guest, source, fd), daemon=True)
        for source, fd in ((guest.stdout, 1), (guest.stderr, 2))
    ]
    for copier in copiers:
        copier.start()
    wait_until(
        lambda: guest.status() is not None or not guest.running(),
        timeout,
        "the command in the VM to end. Raise --timeout if it needs longer",
    )
    guest.await_end(_FLUSH_SECONDS)  # a process stuck in its kernel holds the pipes open
    guest.kill()
    for copier in copiers:
        copier.join(timeout)
    status = guest.status()
    if status is None:
        raise QualError(f"the guest stopped before the command ended. Console:\n{guest.console()}")
    return status


def _feed(sink: socket.socket) -> None:
    with suppress(OSError):
        while data := os.read(0, 1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _drain(guest: Guest, source: socket.socket, fd: int) -> None:
    try:
        with open(fd, "wb", closefd=False) as sink:
            while data := source.recv(1 << 16):
                sink.write(data)
                sink.flush()
    except BrokenPipeError:
        guest.kill()
    except OSError:
        pass  # QEMU has gone, which relay() reports
