"""What the GDS tests put into a report: logs, verdicts, and figures with their paths."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import allure

from tutti_native.errors import SetupError
from tutti_native.gds.kinds import Kind, Verdict
from tutti_native.gds.library import GdsLibrary
from tutti_native.gds.load.result import Result, measurements, path_of
from tutti_native.gds.proof import Proof, summary
from tutti_native.gds.sweep import Row, as_csv
from tutti_qual.host.gds import GdsHost
from tutti_qual.host.kernel_log import KernelLog
from tutti_qual.recorder import Recorder
from tutti_qual.reports.charts import Bar, bar_chart
from tutti_qual.reports.model import Measurement


def attach_text(text: str, name: str) -> None:
    if text.strip():
        allure.attach(text[-100_000:], name, allure.attachment_type.TEXT)


@contextmanager
def attaching_kernel_log() -> Iterator[None]:
    """A driver that cannot pin memory says why only there. Reading it may take root."""
    with ExitStack() as stack:
        with suppress(SetupError):
            log = stack.enter_context(KernelLog())
            stack.callback(lambda: attach_text(log.text(), "kernel log"))
        yield


@contextmanager
def reporting_library(record: Recorder, gpu: int, library: GdsLibrary) -> Iterator[None]:
    record.describe(f"gpu {gpu} gds library", f"{library} ({library.path})")
    if library.emulated:
        record.emulated()
    try:
        yield
    finally:
        attach_text(library.log.news() if library.log else "", f"{library} log")


def report_proofs(record: Recorder, host: GdsHost, gpu: int) -> dict[Path, Mapping[Kind, Proof]]:
    """Prove the GPU's paths in each folder. They go into the report, whatever they are."""
    with attaching_kernel_log():
        found = {folder: host.proofs(gpu, folder) for folder in host.folders}
    # The level's line reads this fact, so it is that of the worst folder.
    worst = min(found, key=lambda folder: min(x.rank for x in found[folder].values()))
    record.describe(f"gpu {gpu} gds path", summary(found[worst]))
    for folder, proofs in found.items():
        if where := f" in {folder}" * (len(found) > 1):
            record.describe(f"gpu {gpu} gds path{where}", summary(proofs))
        verdicts = (f"{kind}: {x.verdict.value}: {x.evidence}" for kind, x in proofs.items())
        attach_text("\n".join(verdicts), f"each kind of transfer{where}")
        for name, seen in proofs[Kind()].runs.items():
            runs = ((kind, x.runs[name]) for kind, x in proofs.items() if name in x.runs)
            parts = (f"== {kind}: {x.error or 'verified'}\n{x.log[-8000:]}" for kind, x in runs)
            attach_text("\n".join(parts), name + where)
            if seen.emulated:
                record.emulated()
    return found


def report_rows(
    record: Recorder, gpu: int, rows: Sequence[Row], verdict: str, emulated: bool
) -> None:
    bars = []
    for row in rows:
        name = f"gpu{gpu}.gds.{row.name}"
        record.measure(name, row.mib_per_s, "MiB/s", row.spread)
        shown = Measurement(name, row.mib_per_s, "MiB/s", None, "", row.spread, emulated)
        caveat = f" ({verdict})" if row.path == "direct" and verdict != "direct" else ""
        bars.append(Bar(row.name + caveat, shown))
    allure.attach(as_csv(rows, verdict, emulated), "gds.csv", allure.attachment_type.CSV)
    allure.attach(bar_chart(bars), "direct against staged", allure.attachment_type.SVG)


def report_loads(
    record: Recorder, gpu: int, jobs: Sequence[Sequence[Result]], emulated: bool
) -> None:
    """Each job's repeats, as measurements and as a chart whose labels name the paths."""
    bars, paths = [], {}
    for repeats in jobs:
        job, path = repeats[0].job, path_of(repeats)
        for name, value, unit, spread in measurements(f"gpu{gpu}.load", repeats):
            record.measure(name, value, unit, spread)
            if unit == "MiB/s":
                shown = Measurement(name, value, unit, None, "", spread, emulated)
                bars.append(Bar(f"{job} ({path.verdict.value if path else job.mode})", shown))
        if path:
            paths[job] = path
    allure.attach(bar_chart(bars), "bandwidth", allure.attachment_type.SVG)
    attach_text(
        "\n".join(f"{job}: {path}" for job, path in paths.items()), "the path of each figure"
    )
    if others := [
        f"{k} ({x.verdict.value})" for k, x in paths.items() if x.verdict is not Verdict.DIRECT
    ]:
        record.note(
            f"On GPU {gpu}, these figures are not of a proven direct path: {', '.join(others)}."
        )
