"""The ways to reach a worker: a process on this machine, or a VM. See also remote.transport."""

import copy
import re
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Protocol

from tutti_native.errors import HOST_SETUP, KERNEL_DEFECT
from tutti_native.process import kill_group, run, text_of
from tutti_qual.paths import PACKAGES_DIR
from tutti_qual.runner.job import command
from tutti_qual.site import Site
from tutti_qual.vm.guest import Guest
from tutti_qual.vm.launch import Launcher
from tutti_qual.vm.qemu import find_qemu

WORKER = "tutti_qual.runner.worker"
CLI = "tutti_qual.cli"
_RECOVERY_SECONDS = 1200  # it may have to wait for the host lock
_MOST_FRAMES = 10


@dataclass(frozen=True)
class Death:
    """Why a worker ended early."""

    reason: str
    category: str = ""
    logs: dict[str, str] = field(default_factory=dict)
    blame_test: bool = True  # false where the test had no part in it


class Link(Protocol):
    stdin: socket.socket
    stdout: socket.socket

    def postmortem(self) -> Death:
        """Explain a link that has closed or gone silent."""

    def close(self, grace: float) -> None:
        """End the worker, by force after `grace` seconds."""


class Transport(Protocol):
    over_network: bool

    def prepare(self, site: Site) -> Site:
        """Build or install what the host needs, and return the site as its workers see it."""

    def connect(self, cancelled: Callable[[], bool]) -> Link: ...

    def recover(self, target: str) -> str:
        """Restore what a dead worker had changed, and say how that went."""


class ProcessLink:
    def __init__(self, argv: Sequence[str]) -> None:
        self.stdin, far_in = socket.socketpair()
        self.stdout, far_out = socket.socketpair()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        with far_in, far_out:
            # In a session of its own, so that Ctrl-C reaches it only through the supervisor.
            self._child = subprocess.Popen(
                argv,
                stdin=far_in.fileno(),
                stdout=far_out.fileno(),
                stderr=self._errors,
                start_new_session=True,
            )

    def _status(self, patience: float) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(patience)
        return self._child.returncode

    def postmortem(self) -> Death:
        status = self._status(5)
        errors = text_of(self._errors)
        if status is None:
            how = "stopped answering"
        elif status < 0:
            how = f"died ({signal.strsignal(-status)})"
        else:
            how = f"exited with status {status}"
        return Death(f"the worker {how}", logs={"worker's errors": errors})

    def close(self, grace: float) -> None:
        with suppress(OSError):
            self.stdin.shutdown(socket.SHUT_WR)
        self._status(grace)
        kill_group(self._child)  # children of a dead worker would keep its drive open
        self._errors.close()


class LocalTransport:
    over_network = False

    def prepare(self, site: Site) -> Site:
        return site

    def connect(self, cancelled: Callable[[], bool]) -> Link:
        return ProcessLink(command(sys.executable, PACKAGES_DIR, WORKER))

    def recover(self, target: str) -> str:
        return run_recovery([*command(sys.executable, PACKAGES_DIR, CLI), *recovery_words(target)])


def recovery_words(target: str) -> list[str]:
    return ["recover", "--recorded", target]


def run_recovery(argv: Sequence[str]) -> str:
    done = run(argv, timeout=_RECOVERY_SECONDS, check=False)
    return (done.stdout + done.stderr).strip()


def crash_site(oops: str) -> str:
    """The function that crashed and its callers, by which the catalogue tells crashes apart."""
    frames = re.findall(r"(?m)(?:RIP: \w+:|\]  +)([\w.]+)\+0x\w+/0x\w+( \[\w+\])?", oops)
    names = list(dict.fromkeys(name + module for name, module in frames))[:_MOST_FRAMES]
    return f"\nin {', from '.join(names)}" if names else ""


class GuestLink:
    def __init__(self, guest: Guest) -> None:
        self._guest = guest
        self.stdin, self.stdout = guest.stdin, guest.stdout

    def postmortem(self) -> Death:
        self._guest.await_end(5)
        console = self._guest.console()
        logs = {"console": console, "worker's errors": self._guest.errors()}
        if (status := self._guest.status()) is not None:
            return Death(f"the worker exited with status {status}", logs=logs)
        if self._guest.running():
            return Death("the guest hung", KERNEL_DEFECT, logs)
        signs = ("BUG", "Oops", "general protection", "Kernel panic")
        sign = next((line for line in console.splitlines() if any(s in line for s in signs)), None)
        if sign is None:
            return Death("the guest stopped", HOST_SETUP, logs)
        where = crash_site(console[console.index(sign) :])
        reason = f"the guest's kernel crashed: {sign.partition('] ')[2]}{where}"
        return Death(reason, KERNEL_DEFECT, logs)

    def close(self, grace: float) -> None:
        self._guest.close()


class VmTransport:
    """A new link is a new machine, so one serves every target until it dies."""

    over_network = False

    def prepare(self, site: Site) -> Site:
        self._launcher = Launcher.prepare(site.host)
        qemu = find_qemu()
        hidden = qemu.can_hide_shadow_doorbells or not qemu.offers_shadow_doorbells
        return replace(site, in_vm=True, allow_destructive=True, shadow_doorbells_hidden=hidden)

    def with_iommu(self) -> "VmTransport":
        other = copy.copy(self)
        other._launcher = replace(self._launcher, vm=replace(self._launcher.vm, iommu=True))
        return other

    def connect(self, cancelled: Callable[[], bool]) -> Link:
        argv = command(sys.executable, PACKAGES_DIR, WORKER)
        return GuestLink(self._launcher.boot(argv, cancelled, keep_errors=True))

    def recover(self, target: str) -> str:
        return ""
