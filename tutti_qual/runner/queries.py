"""Puts one question to many hosts at once, over the transports that a run uses."""

import base64
import json
import pickle
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Any

from tutti_native.errors import DeadlineError, QualError, SetupError
from tutti_qual.inventory.model import Host
from tutti_qual.paths import PACKAGES_DIR
from tutti_qual.runner import answers
from tutti_qual.runner.job import command
from tutti_qual.runner.links import GuestLink, Link, ProcessLink
from tutti_qual.runner.remote.transport import SshTransport
from tutti_qual.runner.sites import why_not_here
from tutti_qual.site import Site
from tutti_qual.vm.launch import Launcher

_ANSWER_SECONDS = 1200  # a recovery may have to wait for the host lock


@dataclass
class Replies:
    """By host, in the order in which the hosts were given."""

    values: dict[str, Any] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Asker:
    ssh_config: Path | None
    at_once: int
    as_root: bool = True
    interruptible: bool = True  # else Ctrl-C lets the hosts that have begun finish
    _cancelled: Event = field(default_factory=Event)

    def ask(self, hosts: Sequence[Host], question: Callable[..., Any], *more: object) -> Replies:
        """Call `question(host, *more)` on each host. One host's trouble stays its own."""
        replies = Replies()
        with ThreadPoolExecutor(self.at_once) as pool:
            try:
                jobs = [pool.submit(self._ask, host, question, more) for host in hosts]
                for host, job in zip(hosts, jobs, strict=True):
                    try:
                        replies.values[host.name] = job.result()
                    except QualError as error:
                        replies.errors[host.name] = str(error)
            except BaseException:
                if self.interruptible:
                    self._cancelled.set()
                pool.shutdown(cancel_futures=True)
                raise
        return replies

    def _ask(self, host: Host, question: Callable[..., Any], more: Sequence[object]) -> Any:
        if mistake := why_not_here(host):
            raise SetupError(mistake)
        asked, link = pickle.dumps((question, (host, *more))), self._connect(host)
        try:
            with suppress(OSError):  # a link that has died is explained below
                link.stdin.settimeout(_ANSWER_SECONDS)
                link.stdin.sendall(base64.b64encode(asked) + b"\n")
            answer = self._await_answer(link)
        finally:
            link.close(5)
            link.stdin.close()
            link.stdout.close()
        if "error" in answer:
            raise SetupError(answer["error"])
        return answer["value"]

    def _connect(self, host: Host) -> Link:
        here = command(sys.executable, PACKAGES_DIR, answers.__name__)
        if host.vm:
            return GuestLink(Launcher.prepare(host).boot(here, self._cancelled.is_set, True))
        if not host.ssh:
            return ProcessLink(here)
        transport = SshTransport(host.ssh, self.ssh_config, self.as_root)
        transport.prepare(Site(host))
        return ProcessLink(transport.python_argv(answers.__name__))

    def _await_answer(self, link: Link) -> Any:
        deadline, heard = time.monotonic() + _ANSWER_SECONDS, b""
        link.stdout.settimeout(0.5)
        while True:
            answer, ended, _ = heard.partition(answers.MARK.encode())[2].partition(b"\n")
            if ended:
                return json.loads(answer)
            if time.monotonic() > deadline or self._cancelled.is_set():
                raise DeadlineError(f"it gave no answer in {_ANSWER_SECONDS} s. Check the host.")
            with suppress(TimeoutError):
                if not (data := _receive(link)):
                    death = link.postmortem()
                    said = death.logs.get("worker's errors", "").strip().splitlines()[-3:]
                    raise SetupError(f"it gave no answer: {' '.join([f'{death.reason}.', *said])}")
                heard += data


def _receive(link: Link) -> bytes:
    try:
        return link.stdout.recv(1 << 16)
    except ConnectionError:
        return b""
