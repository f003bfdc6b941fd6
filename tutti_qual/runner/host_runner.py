"""One host's backlogs, from preparing the host to restoring it. Its trouble stays its own."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from tutti_native.errors import HOST_SETUP, QualError, SetupError
from tutti_qual.runner.backlog import Backlog, Context
from tutti_qual.runner.connection import Connection, WorkerLostError
from tutti_qual.runner.job import CLEAN_UP_SECONDS
from tutti_qual.runner.links import Death, LocalTransport, Transport, VmTransport
from tutti_qual.runner.plan import Plan
from tutti_qual.runner.remote.transport import SshTransport
from tutti_qual.runner.remote.user_files import UserFiles
from tutti_qual.runner.state import PARALLEL_TARGETS

_FRUITLESS_BOOTS = 3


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
    if isinstance(transport, VmTransport):
        # Each guest has its own copy of every drive, and takes the next backlog from one iterator.
        shares: list[tuple[Transport, Iterable[Backlog]]] = [(transport, iter(backlogs))] * at_once
        if plan.behind_iommu:
            shares.append((transport.with_iommu(), [Backlog(context, plan.behind_iommu)]))
        with ThreadPoolExecutor(at_once) as pool:
            list(pool.map(lambda share: _run_in_guests(context, *share), shares))
        return
    if backlogs[0].target is None:
        _run_on_host(context, transport, backlogs.pop(0))
    if len(backlogs) > 1:
        # Every drive is measured before the module is tried in ways that might bring it down.
        for backlog in backlogs:
            backlog.hold_back(lambda step: step.strains_module)
    for _ in range(2):
        with ThreadPoolExecutor(at_once) as pool:
            list(pool.map(lambda backlog: _run_on_host(context, transport, backlog), backlogs))
        for backlog in backlogs:
            backlog.resume()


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


def _run_on_host(context: Context, transport: Transport, backlog: Backlog) -> None:
    """A real drive whose worker died is in an unknown state, so nothing more runs on it."""
    if context.cancelled() or not backlog.pending:
        return
    connection = _connect(context, transport)
    death = None
    try:
        death = backlog.run(connection)
    finally:
        connection.close(0 if death and not context.cancelled() else CLEAN_UP_SECONDS)
    if death is None:
        return
    if not context.cancelled():
        backlog.give_up(_with_last_words(death), death.category)
    if backlog.target:
        try:
            said = transport.recover(str(backlog.target.bdf))
        except QualError as error:
            said = f"{error}. Run `tutti-qual recover {backlog.target.bdf}` on the host."
        if said:
            context.note(f"recovery of {backlog.target.bdf}: {said}")
    if not death.blame_test:
        raise QualError(death.reason)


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
