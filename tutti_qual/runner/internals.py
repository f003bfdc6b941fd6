"""Every use of what pytest, pytest-xdist and execnet do not publish.

tests/supervisor/test_internals.py notices when one of them changes.
"""

import runpy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any, TextIO

import execnet
import pytest
from execnet.gateway_base import Popen2IO, WorkerGateway, get_execmodel, init_popen_io

SKIP_MODULE = "_pytest.outcomes"  # its frames end the traceback of every skip


def initial_paths(early_config: pytest.Config) -> list[str]:
    """The list of paths beside which pytest is about to look for conftest files."""
    paths: list[str] = early_config.known_args_namespace.file_or_dir
    return paths


def make_fixtures_sortable() -> None:
    """`--fixtures` fails on a fixture that two classes with names of one length inherit."""
    pytest.FixtureDef.__lt__ = lambda first, second: False  # type: ignore[operator]


def end_line(terminal: pytest.TerminalReporter) -> None:
    """End a row of progress marks, so that the next mark starts a new one."""
    if terminal._tw.width_of_current_line:
        terminal.write("\n")
    terminal.currentfspath = None


def overwrite_line(terminal: pytest.TerminalReporter, text: str) -> None:
    """Behind the back of the writer, which would count every version towards the line's width."""
    terminal._tw._file.write(f"\r\x1b[K{text}")
    terminal._tw._file.flush()


def width_of(terminal: pytest.TerminalReporter) -> int:
    return terminal._tw.fullwidth


def hide_file_names(terminal: pytest.TerminalReporter) -> None:
    terminal.showfspath = False


def wrap_output(terminal: pytest.TerminalReporter, wrap: Callable[[TextIO], Any]) -> None:
    terminal._tw._file = wrap(terminal._tw._file)


@contextmanager
def failures_hidden(
    terminal: pytest.TerminalReporter, hide: Callable[[pytest.TestReport], bool]
) -> Iterator[int]:
    """Keep some failures out of the terminal's summary, and yield how many."""
    failed = terminal.stats.get("failed", [])
    shown = [report for report in failed if not hide(report)]
    if failed:
        terminal.stats["failed"] = shown
    try:
        yield len(failed) - len(shown)
    finally:
        if failed:
            terminal.stats["failed"] = failed


def connect_gateway(outgoing: IO[bytes], incoming: IO[bytes]) -> execnet.Gateway:
    """The near end of a gateway whose far end is already running."""
    streams = Popen2IO(outgoing, incoming, get_execmodel("thread"))
    return execnet.Gateway(streams, execnet.XSpec("popen//id=worker"))  # type: ignore[arg-type]


def serve_gateway(on_disconnect: Callable[[], None]) -> None:
    """The far end, on this process's standard streams."""

    class Gateway(WorkerGateway):
        def _terminate_execution(self) -> None:
            """execnet would allow ten seconds, which is too few to hand a drive back."""
            on_disconnect()

    streams = init_popen_io(get_execmodel("main_thread_only"))
    Gateway(streams, "worker", _startcount=2).serve()  # type: ignore[arg-type]


def request_session(
    channel: execnet.Channel, worker_input: dict[str, Any], words: list[str], path: Sequence[str]
) -> None:
    """Tell xdist's worker to collect with this command line, run everything, and end."""
    channel.send((worker_input, words, {}, list(path)))
    channel.send(("runtests_all", {}))
    channel.send(("shutdown", {}))


def run_session(channel: execnet.Channel) -> int | None:
    """Be xdist's worker for one session, and return pytest's exit status."""
    session = runpy.run_module("xdist.remote", {"channel": channel}, "__channelexec__")
    status: int | None = session["config"].workeroutput.get("exitstatus")
    return status


def event_sender(config: pytest.Config) -> Callable[..., None]:
    """In a worker, sends a named event with keyword data to the supervisor."""
    plugins = config.pluginmanager.get_plugins()
    interactor = next(each for each in plugins if type(each).__name__ == "WorkerInteractor")
    send: Callable[..., None] = interactor.sendevent
    return send
