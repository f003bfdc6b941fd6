"""What a drive sustains once it is full and has been written for hours."""

import pytest

from tutti_qual.access.progress import Progress
from tutti_qual.access.steady import WORKLOADS, SteadyRun
from tutti_qual.access.steady_report import report, require_steady

pytestmark = [pytest.mark.destructive, pytest.mark.steady]


@pytest.mark.parametrize("workload", WORKLOADS)
@pytest.mark.measures(
    *(
        f"{kind}.(cpu|stock).{name}"
        for kind, figures in {
            "burst": "(iops|bandwidth)",
            "(steady|shortened)": "({figure}|drop)",
        }.items()
        for name in (f"random_4k.write.{figures}", f"kv_cache.(read|write).{figures}")
    ),
    "(steady|shortened).(cpu|stock).(random_4k|kv_cache).write_amplification",
)
def test_steady_state(workload, access, bdf, site, near_cpus, record):
    def say(text):
        record.progress(f"{bdf} {workload} via {access.name}: {text}")

    with Progress(say) as progress:
        run = SteadyRun(access, workload, site.round_seconds, site.seed, progress)
        try:
            run.run(near_cpus(bdf))
        finally:
            report(run.course, f"{access.source}.{workload}", access.emulated, record)
    say(record.rounds["outcome"])
    require_steady(run.course, bdf)
