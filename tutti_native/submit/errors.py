"""What a launch can end in, in words."""

from typing import Any

from tutti_native.errors import DeadlineError, QualError
from tutti_native.nvme.status import NvmeError
from tutti_native.submit._wire import lib
from tutti_native.submit.batch import Opcode, Result

_NO_MORE = "These queues take no more commands: close them and open new ones."


class CommandTimeout(DeadlineError):
    """A queue waited in vain. It names the command that had waited longest."""

    def __init__(self, text: str, qid: int, command_id: int, index: int) -> None:
        super().__init__(text)
        self.qid, self.command_id, self.index = qid, command_id, index


class StrayCompletion(QualError):
    """The controller completed a command that was not in flight."""


class RequestRefused(QualError):
    """The kernel would not turn a request into a command."""


def _describe(incident: Any) -> str:
    request = incident.request
    names = {opcode.value: opcode.name.lower() for opcode in Opcode}
    what = names.get(request.opcode, f"opcode {request.opcode}")
    if request.opcode != Opcode.FLUSH:
        what += f" of {request.size} bytes at offset {request.offset}"
    return f"request {incident.index}, a {what}"


def fault_of(progress: Any, drive: str, qid: int, timeout: float) -> QualError:
    """Why the queue stopped."""
    incident, queue = progress.at_fault, f"queue {qid} of {drive}"
    if progress.fault == lib.IO_STRAY:
        return StrayCompletion(
            f"{queue} got a completion for command {incident.command_id} of queue "
            f"{incident.detail}, which was not in flight there. {_NO_MORE}"
        )
    return CommandTimeout(
        f"{queue} waited {timeout:g} s for the completion of command {incident.command_id} "
        f"({_describe(incident)}), the oldest of {incident.in_flight} in flight, in slot "
        f"{progress.cq_head} of the completion ring. {_NO_MORE}",
        qid,
        incident.command_id,
        incident.index,
    )


def failure_of(progress: Any, drive: str, qid: int, failed: int) -> QualError:
    """The queue's first failed request, of `failed` on all queues."""
    incident = progress.first_failure
    what = f"{_describe(incident)}, on queue {qid} of {drive} (requests that failed: {failed})"
    if incident.detail == Result.REFUSED:
        return RequestRefused(
            f"{what} was not sent. It must be whole blocks, no larger than one transfer, and lie "
            "within the volume, one stripe unit and the buffer."
        )
    return NvmeError(f"command {incident.command_id}, {what}", incident.detail)
