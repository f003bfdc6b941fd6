"""What a plan sets out to show: on which hardware, and in support of which claims."""

from collections.abc import Iterable
from dataclasses import replace

from tutti_qual.paths import SUITES_DIR
from tutti_qual.reports.claims import claims_about
from tutti_qual.reports.model import HostRecord, Planned
from tutti_qual.reports.provenance import Hardware
from tutti_qual.runner.marks import has, needs_target
from tutti_qual.runner.plan import Plan, Step
from tutti_qual.site import Site


def with_fair_claims(
    plan: Plan, earlier: HostRecord | None, every_file: bool
) -> dict[Step, Planned]:
    """Each test, without the claims that this run is too narrow to support."""
    counted = {*earlier.left_out} if earlier else set()
    counted |= {key for key, x in earlier.results.items() if x.claims} if earlier else set()
    # A run on some of the drives cannot show that they all work at once.
    absent = set(declared(plan.site).scratch) - {str(x.bdf) for x in plan.site.host.targets}
    joint = claims_about("drive set") if absent else set()
    tests = {}
    for step in plan.steps:
        test = step.planned
        claims: Iterable[str] = (name for name in test.claims if name not in joint)
        # What a run of some files leaves out is unknown, so it only fills a wider one's gaps.
        if not every_file and counted.isdisjoint([step.key, (step.id, None)]):
            claims = ()
        tests[step] = replace(test, claims=tuple(claims))
    return tests


def repeating_options(plan: Plan) -> list[str]:
    site, steady = plan.site, any(has(step.item, "steady") for step in plan.runnable)
    words = [f"--seed={site.seed}", *[f"--steady={site.round_seconds:g}"] * steady]
    return words + [f"--soak={site.soak_seconds:g}"] * bool(site.soak_seconds)


def declared(site: Site) -> Hardware:
    host, entry = site.host, site.entry or site.host
    targets = (*entry.targets, *host.targets)
    return Hardware(
        drives=tuple(str(each.bdf) for each in targets),
        gpus=tuple(gpu.index for gpu in (*entry.gpus, *host.gpus)),
        listed_drives=tuple(str(each.bdf) for each in entry.targets),
        listed_gpus=tuple(gpu.index for gpu in entry.gpus),
        scratch=tuple(str(each.bdf) for each in targets if each.scratch),
        gds=host.gds_dir is not None,
        via=host.accesses,
        disposable=host.disposable or host.vm is not None,
    )


def needs_hardware(step: Step) -> bool:
    """A lab's own drive tests may be meant for only some of the hosts that it runs them on."""
    return has(step.item, "gpu") or (is_ours(step) and needs_target(step.item))


def is_ours(step: Step) -> bool:
    return step.item.path.resolve().is_relative_to(SUITES_DIR)
