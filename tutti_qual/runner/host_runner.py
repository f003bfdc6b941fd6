"""One host's backlogs, from preparing the host to restoring it. Its trouble stays its own."""

import os
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from tutti_native.errors import HOST_SETUP, QualError, SetupError
from tutti_native.pci import Bdf
from tutti_qual.runner.backlog import Backlog, Context
from tutti_qual.runner.connection import Connection, WorkerLostError
from tutti_qual.runner.job import CLEAN_UP_SECONDS, SILENCE_SECONDS
from tutti_qual.runner.links import Death, LocalTransport, Transport, VmTransport
from tutti_qual.runner.phases import Phase, phases_of
from tutti_qual.runner.plan import Plan
from tutti_qual.runner.remote.transport import SshTransport
from tutti_qual.runner.remote.user_files import UserFiles
from tutti_qual.runner.state import PARALLEL_TARGETS

_FRUITLESS_BOOTS = 3
_MOST_UNREACHED = 3  # workers that could not start or were cut off, before the host counts as down


def run_host(context: Context, plan: Plan, files: UserFiles | None = None) -> None:
    """Raises QualError where the host cannot go on; the tests left over are then `not_run`."""
    if context.cancelled() or not plan.runnable:
        return
    transport = _transport(context, plan)
    context = replace(context, site=transport.prepare(plan.site))
    if files and isinstance(transport, SshTransport):
        context = replace(context, setup=transport.send(context.setup, files))
    backlogs = [Backlog(context, steps) for steps in plan.lanes.values()]
    at_once = context.config.stash[PARALLEL_TARGETS]
    if not isinstance(transport, VmTransport):
        _RealHost(context, transport, backlogs).run(phases_of(plan), at_once or len(backlogs))
        return
    # Each guest has its own copy of every drive, and takes the next backlog from one iterator.
    guests = at_once or 1
    shares: list[tuple[Transport, Iterable[Backlog]]] = [(transport, iter(backlogs))] * guests
    if plan.behind_iommu:
        shares.append((transport.with_iommu(), [Backlog(context, plan.behind_iommu)]))
    with ThreadPoolExecutor(guests) as pool:
        list(pool.map(lambda share: _run_in_guests(context, *share), shares))


def _transport(context: Context, plan: Plan) -> Transport:
    host = plan.site.host
    if host.ssh:
        as_root = any(step.target for step in plan.runnable)
        return SshTransport(host.ssh, context.config.option.ssh_config, as_root)
    return VmTransport() if host.vm else LocalTransport()


def _connect(context: Context, transport: Transport) -> Connection:
    try:
        link = transport.connect(context.cancelled)
        return Connection(link, transport.over_network, context.cancelled)
    except WorkerLostError as error:
        raise SetupError(f"no worker could start: {_with_last_words(error.death)}") from None


class _RealHost:
    """A worker lasts for one drive's part of one phase, so none holds anything while it waits."""

    def __init__(self, context: Context, transport: Transport, backlogs: Sequence[Backlog]) -> None:
        self._context, self._transport, self._backlogs = context, transport, backlogs
        self._unreached: list[QualError] = []
        # sshd, on the host or on a jump host, drops logins once ten are under way.
        cores = len(os.sched_getaffinity(0))
        self._login = threading.Semaphore(1 if transport.over_network else cores)
        self._recovery = threading.Lock()

    def run(self, phases: Sequence[Phase], at_once: int) -> None:
        for phase in phases:
            busy = [each for each in self._backlogs if each.take_up(phase.steps)]
            width = at_once if phase.together else 1
            together = tuple(each.target.bdf for each in busy if each.target and width > 1)
            with ThreadPoolExecutor(width) as pool:
                list(pool.map(partial(self._serve, together=together), busy))
        if self._unreached:
            raise self._unreached[0]

    def _serve(self, backlog: Backlog, together: tuple[Bdf, ...]) -> None:
        try:
            with self._login:
                if self._context.cancelled() or len(self._unreached) >= _MOST_UNREACHED:
                    return
                connection = _connect(self._context, self._transport)
            unfit = tuple(each.target.bdf for each in self._backlogs if each.target and each.unfit)
            self._work(backlog, connection, together=together, unfit=unfit)
        except QualError as error:
            backlog.drop()
            self._unreached.append(error)

    def _work(self, backlog: Backlog, connection: Connection, **company: tuple[Bdf, ...]) -> None:
        """A real drive whose worker died is in an unknown state, so nothing more runs on it."""
        context, death = self._context, None
        try:
            death = backlog.run(connection, **company)
        finally:
            connection.close(self._grace(death))
        if death is None:
            return
        if not context.cancelled():
            backlog.give_up(_with_last_words(death), death.category)
        if backlog.target:
            self._recover(backlog.target.bdf)
        if not death.blame_test:
            raise QualError(death.reason)

    def _grace(self, death: Death | None) -> float:
        if death is None or self._context.cancelled():
            return CLEAN_UP_SECONDS
        # Ending ssh does not end a stuck worker, and the next may need the drives that it has.
        lingers = self._transport.over_network and death.blame_test
        awaited = any(each.target and not each.unfit for each in self._backlogs)
        return CLEAN_UP_SECONDS + SILENCE_SECONDS if lingers and awaited else 0

    def _recover(self, bdf: Bdf) -> None:
        try:
            with self._recovery:
                said = self._transport.recover(str(bdf))
        except QualError as error:
            said = f"{error}. Run `tutti-qual recover {bdf}` on the host."
        if said:
            self._context.note(f"recovery of {bdf}: {said}")


def _run_in_guests(context: Context, transport: Transport, backlogs: Iterable[Backlog]) -> None:
    """A guest that dies is replaced by a clean one, so one crash hides nothing else."""
    connection, fruitless = None, 0
    try:
        for backlog in backlogs:
            while backlog.pending and not context.cancelled():
                connection = connection or _connect(context, transport)
                before = len(backlog.pending)
                if death := backlog.run(connection):
                    connection.close(0)
                    connection = None
                    # Once one test has got that far, a crash in another's set-up is its own.
                    progress = backlog.reached_a_test_body and len(backlog.pending) < before
                    fruitless = 0 if progress else fruitless + 1
                    if fruitless >= _FRUITLESS_BOOTS:
                        reason = f"{fruitless} guests in a row died before a test's body began"
                        backlog.give_up(f"{reason}: {_with_last_words(death)}", HOST_SETUP)
    finally:
        if connection:
            connection.close(0)


def _with_last_words(death: Death) -> str:
    said = death.logs.get("pytest") or death.logs.get("worker's errors", "")
    first = death.reason.splitlines()[0].rstrip(":")
    return "\n".join([first, *said.strip().splitlines()[-8:]])
