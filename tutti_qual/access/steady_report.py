"""What may be said of a drive's rounds. Only here does a figure get the name `steady`."""

from collections.abc import Iterator
from dataclasses import asdict

from tutti_native.errors import LIMIT_MISSED, QualError
from tutti_native.nvme.logs import DATA_UNIT
from tutti_native.nvme.metrics import PERCENTILES, Histogram, Shape, spread
from tutti_qual.access.steady import Course, direction
from tutti_qual.recorder import Recorder
from tutti_qual.reports.rounds import FULL_ROUND_SECONDS, WINDOW, Rounds, Series, mean

_LEAST_WRITTEN = 100 * DATA_UNIT  # so that the counter's rounding is 1 % at most

Figure = tuple[str, float, str, float | None]


class NotSteadyError(QualError):
    category = LIMIT_MISSED


def report(course: Course, name: str, emulated: bool, record: Recorder) -> None:
    """Record the rounds, however the run ended, and the figures that they have earned."""
    short = course.seconds < FULL_ROUND_SECONDS
    settled = course.verified and not course.unsteadiness
    # A real drive can hold its burst speed for many minutes, and would pass the rule meanwhile.
    steady = settled and (emulated or not short)
    series = tuple(
        Series(f"{shape}", "IOPS", burst.iops, tuple(x.iops for x in course.samples(shape)))
        for shape, burst in zip(course.shapes, course.burst, strict=False)
    )
    deviations = (*course.deviations, *_usual_deviations(course))
    outcome = _outcome(course, settled, steady)
    record.rounds = asdict(Rounds(course.seconds, steady, outcome, series, deviations))
    for shape, burst in zip(course.shapes, course.burst if course.verified else (), strict=False):
        record.measure(f"burst.{name}.{direction(shape)}.iops", burst.iops, "IOPS")
        record.measure(f"burst.{name}.{direction(shape)}.bandwidth", burst.mib_s, "MiB/s")
    kind = "steady" if steady else "shortened"
    for figure in _figures(course) if settled else ():
        record.measure(f"{kind}.{name}.{figure[0]}", *figure[1:])


def require_steady(course: Course, bdf: object) -> None:
    if why := course.unsteadiness:
        raise NotSteadyError(
            f"{bdf} is not steady after {len(course.rounds)} rounds of {course.seconds:g} s. In "
            f"the last five, {why}. No steady figure is given. Look at the report's plot, the "
            "drive's temperature and the host's other load, or give --steady longer rounds."
        )


def _usual_deviations(course: Course) -> Iterator[str]:
    shapes = " beside ".join(map(str, course.shapes)) or "one workload"
    yield (
        f"A round is {course.seconds:g} s of {shapes}. A round of SNIA's IOPS test is a minute "
        "each of 56 mixes, three of which must be steady."
    )
    yield (
        "The data is a checked pattern, not random. It does not compress and no two blocks are "
        "alike, but a round writes to each block what the last fill put there."
    )


def _outcome(course: Course, settled: bool, steady: bool) -> str:
    count = len(course.rounds)
    if not course.verified:
        return f"The test stopped after {count} rounds, with its data not found sound."
    if not settled:
        return f"Not steady after {count} rounds. In the last five, {course.unsteadiness}."
    parts = [f"Rounds {count - WINDOW + 1} to {count} meet SNIA's rule."]
    if not steady:
        parts.append(f"Rounds under {FULL_ROUND_SECONDS} s do not show a real drive to be steady.")
    for shape in course.shapes:
        own = {name.partition(".")[2]: value for name, value, *_ in _of_shape(course, shape)}
        drop = f", {own['drop']:.0f}% under their burst" if own.get("drop", 0) >= 0.5 else ""
        parts.append(
            f"{direction(shape).title()}s ran at {own['iops']:,.0f} IOPS{drop}, "
            f"and 99.9% took at most {own['latency_p99_9']:,.0f} us."
        )
        if shape.writes:
            times = sum(each.bytes for each in course.samples(shape)) / course.range_bytes
            parts.append(f"All the rounds wrote {times:.2f} times the active range.")
    ratio = amplification(course)
    parts.append(f"Write amplification was {f'{ratio:.2f}' if ratio else 'not told by the drive'}.")
    return " ".join(parts)


def _figures(course: Course) -> Iterator[Figure]:
    for shape in course.shapes:
        yield from _of_shape(course, shape)
    if ratio := amplification(course):
        yield "write_amplification", ratio, "ratio", None


def _of_shape(course: Course, shape: Shape) -> Iterator[Figure]:
    window, way = course.samples(shape)[-WINDOW:], direction(shape)
    rates = [each.iops for each in window]
    yield f"{way}.iops", mean(rates), "IOPS", spread(rates)
    yield f"{way}.bandwidth", mean([each.mib_s for each in window]), "MiB/s", spread(rates)
    if burst := course.burst[course.shapes.index(shape)].iops:
        yield f"{way}.drop", 100 * (1 - mean(rates) / burst), "%", None
    pooled = Histogram.merged(each.latency for each in window)
    for name, percent in PERCENTILES.items():
        of_rounds = [each.latency.percentile(percent) for each in window]
        yield f"{way}.latency_{name}", pooled.percentile(percent) / 1000, "us", spread(of_rounds)


def amplification(course: Course) -> float | None:
    """Over the last five rounds. A drive may refresh its counts only every ten minutes."""
    before, after = course.written[-WINDOW - 1], course.written[-1]
    if not (before and after):
        return None
    by_host, to_media = after.by_host - before.by_host, after.to_media - before.to_media
    return to_media / by_host if by_host >= _LEAST_WRITTEN and to_media > 0 else None
