"""Refusing a job that its target, GPU or library cannot serve, before anything is made."""

from tutti_native.accel import Accelerator
from tutti_native.gds.engines import Files
from tutti_native.gds.hostfiles import HostFiles
from tutti_native.gds.library import SHADOW_BUFFER, Driver
from tutti_native.gds.load.job import Job, JobError
from tutti_native.gds.load.targets import Target


def admit(job: Job, target: Target, accel: Accelerator | None, files: Files | None) -> None:
    target.admit(job)
    if target.size < (least := job.size * job.threads * job.depth):
        raise JobError(
            f"{job} needs at least {least} bytes, and has {target.size}. "
            "Make the file larger, or ask for fewer threads or a smaller size or depth."
        )
    if job.verify and target.size // job.size >> 32:
        raise JobError("at most 2^32 blocks can be verified. Ask for a larger size.")
    if job.mode != "cpu" and not accel:
        raise JobError(f"the {job.mode} mode needs a GPU.")
    if job.mode != "direct":
        return
    if isinstance(files, Driver):
        _admit_batches(job, files)
    elif not (isinstance(files, HostFiles) and accel and accel.emulated and job.call != "stream"):
        raise JobError(f"{job} needs a GDS library.")


def _admit_batches(job: Job, driver: Driver) -> None:
    """See `Batch.room_for`. All threads share the pool."""
    if job.call != "batch" or not driver.library.has("batches"):
        return
    if job.depth > driver.largest_batch:
        raise JobError(f"{driver.library} takes batches of {driver.largest_batch} at most.")
    cuts = job.depth > 1 and driver.library.version < driver.library.flavour.cuts_batches_before
    if job.size > (largest := driver.largest_batch_entry or (SHADOW_BUFFER if cuts else job.size)):
        raise JobError(f"in a batch, {driver.library} takes {largest >> 10} KiB at most.")
    if pool := driver.bounce_pool():
        room = pool.get(min((each for each in pool if each >= job.size), default=0), 0)
        if job.threads * job.depth > room:
            raise JobError(
                f"{driver.library} has bounce buffers for {room} transfers of this size, and "
                f"would hang on {job.threads * job.depth}. Ask for fewer threads or a smaller "
                "depth, or forbid compatibility mode."
            )
