"""The layerwise workload on several GPUs at once, which share the drives."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from tutti_native.errors import DeadlineError, QualError
from tutti_native.submit.contents import WrongData
from tutti_native.submit.layerwise import Layerwise
from tutti_native.submit.workload import Outcome

MEETING_SECONDS = 900  # the first meeting waits until every GPU has written its cache


def run_together(ranks: Mapping[str, Layerwise]) -> dict[str, Outcome]:
    """Prepares and runs each rank, in step with the others. An error starts with its name."""
    meeting = threading.Barrier(len(ranks), timeout=MEETING_SECONDS)

    def work(rank: Layerwise) -> Outcome:
        try:
            rank.prepare()
            return rank.run(meeting.wait)
        except BaseException:
            meeting.abort()
            raise

    with ThreadPoolExecutor(len(ranks)) as pool:
        futures = {name: pool.submit(work, rank) for name, rank in ranks.items()}
        try:
            wait(futures.values())
        finally:
            meeting.abort()  # after an interrupt, each rank stops at its next meeting
    errors = {name: error for name, each in futures.items() if (error := each.exception())}
    causes = {n: e for n, e in errors.items() if not isinstance(e, threading.BrokenBarrierError)}
    if causes:
        # Wrong data leads, since its category stops further writes to the drives.
        first = max(causes.values(), key=lambda error: isinstance(error, WrongData))
        if isinstance(first, QualError):
            first.args = ("\n".join(f"{name}: {error}" for name, error in causes.items()),)
        raise first
    if errors:
        raise DeadlineError(f"a GPU fell {MEETING_SECONDS} s behind the others in the workload")
    return {name: each.result() for name, each in futures.items()}


def total_bandwidths(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """Bytes a second for all ranks. A request starts on all at once, and ends with the slowest."""
    lengths = zip(*(each.timeline.request_lengths() for each in outcomes), strict=True)
    wall = sum(map(max, lengths))
    return {
        "read_by_wall_time": sum(each.bytes_read for each in outcomes) / wall,
        "write_by_wall_time": sum(each.bytes_written for each in outcomes) / wall,
    }
