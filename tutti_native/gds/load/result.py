"""What a load measured."""

from collections.abc import Sequence
from typing import NamedTuple

from tutti_native.gds.kinds import Verdict
from tutti_native.gds.load.job import Job
from tutti_native.gds.witness import Taken, combined
from tutti_native.nvme.metrics import Measurement, Sample, median, spread, summarise

GIB = 1 << 30


class Result(NamedTuple):
    """One run. A latency is that of the storage call, without the copy of a staged transfer."""

    job: Job
    reads: Sample
    writes: Sample
    cpu_seconds: float  # of the whole process, since the libraries have threads of their own
    taken: Taken | None = None  # only of a direct run that was watched

    @property
    def total(self) -> Sample:
        return Sample.together([self.reads, self.writes])

    @property
    def cpu_per_gib(self) -> float:
        return self.cpu_seconds * GIB / (self.reads.bytes + self.writes.bytes)


def path_of(results: Sequence[Result]) -> Taken | None:
    """Of the direct runs among these, if there are any."""
    unwatched = Taken(Verdict.UNPROVEN, "no library was watched")
    direct = [each.taken or unwatched for each in results if each.job.mode == "direct"]
    return combined(direct) if direct else None


def measurements(source: str, repeats: Sequence[Result]) -> list[Measurement]:
    """What `summarise` gives for one job, and `SOURCE.JOB.cpu`."""
    job, cpu = repeats[0].job, [each.cpu_per_gib for each in repeats]
    figures = summarise(source, str(job), [each.total for each in repeats])
    return [*figures, Measurement(f"{source}.{job}.cpu", median(cpu), "s/GiB", spread(cpu))]
