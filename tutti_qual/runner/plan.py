"""The list of tests that should run on a host, and on which of its targets."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

from tutti_qual.inventory.model import Target
from tutti_qual.reports.model import Key, Planned
from tutti_qual.reports.subjects import SUBJECTS
from tutti_qual.runner.ids import qualified_id
from tutti_qual.runner.marks import accesses_of, has, needs_target, rung, subject_of, suite_of
from tutti_qual.runner.selection import claims_of
from tutti_qual.site import Site
from tutti_qual.vm.hardware import slots

NO_TARGET = (
    "no target was given. Name a drive with --tgt BDF or --inventory FILE, or use --vm; "
    '-m "host or contract" needs no drive. `tutti-qual discover` lists this host\'s drives.'
)


@dataclass(frozen=True, eq=False)
class Step:
    """One test on one target."""

    item: pytest.Item
    id: str
    target: Target | None

    @property
    def address(self) -> str | None:
        return str(self.target.bdf) if self.target else None

    @property
    def key(self) -> Key:
        return self.id, self.address

    @property
    def suite(self) -> str:
        return suite_of(self.item)

    @property
    def planned(self) -> Planned:
        item = self.item
        via = ("stock" if has(item, "stock") else "snvme") if self.target else ""
        return Planned(self.id, self.address, self.suite, subject_of(item), claims_of(item), via)

    @property
    def strains_module(self) -> bool:
        item = self.item
        beyond_ladder = has(item, "destructive") and not has(item, "ladder")
        return has(item, "hazard") or (beyond_ladder and subject_of(item) == "module")


@dataclass
class Plan:
    site: Site
    # One worker's work for each target's address, safest first. None has the tests with no target.
    lanes: dict[str | None, list[Step]] = field(default_factory=dict)
    behind_iommu: list[Step] = field(default_factory=list)  # for a guest of their own
    inapplicable: list[tuple[Step, str]] = field(default_factory=list)
    in_order: list[Step] = field(default_factory=list)  # the steps of all lanes, test by test

    @property
    def runnable(self) -> list[Step]:
        return [step for each in self.lanes.values() for step in each] + self.behind_iommu

    @property
    def steps(self) -> list[Step]:
        return self.runnable + [step for step, _ in self.inapplicable]

    @property
    def uses_hardware(self) -> bool:
        wanted = any(step.target or has(step.item, "gpu") for step in self.runnable)
        return wanted or self.site.host.vm is not None

    @property
    def in_process(self) -> bool:
        """Whether a process on this machine, with no hardware, is all that the plan needs."""
        return not self.uses_hardware and not self.site.host.ssh

    def without(self, done: Container[Key]) -> "Plan":
        def left(steps: list[Step]) -> list[Step]:
            return [step for step in steps if step.key not in done]

        return Plan(
            self.site,
            {address: rest for address, lane in self.lanes.items() if (rest := left(lane))},
            left(self.behind_iommu),
            [(step, why) for step, why in self.inapplicable if step.key not in done],
            left(self.in_order),
        )


def plan_host(site: Site, items: Sequence[pytest.Item], base: Path) -> Plan:
    plan = Plan(site)
    no_target = "no NVMe drive was found on this host" if site.targets_found else NO_TARGET
    for item in sorted(items, key=_order):
        test_id = qualified_id(item, base)
        targets = _targets(site, item)
        reason = _why_not(site, item) or ("" if targets else no_target)
        for target in targets or [None]:
            step = Step(item, test_id, target)
            if reason:
                plan.inapplicable.append((step, reason))
            elif site.levels and has(item, "destructive") and target and not target.scratch:
                plan.inapplicable.append((step, f"{target.bdf} is not marked `scratch: true`"))
            elif has(item, "iommu") and site.host.vm and not site.host.vm.iommu:
                plan.behind_iommu.append(step)
            else:
                plan.lanes.setdefault(step.address, []).append(step)
                plan.in_order.append(step)
    return plan


def plan_hosts(sites: Sequence[Site], items: Sequence[pytest.Item], base: Path) -> list[Plan]:
    """Hosts that differ only in what they are called share their steps."""
    made: dict[str, Plan] = {}
    plans = []
    for site in sites:
        nameless = replace(site.host, name="", ssh=site.host.ssh and "ssh", tags=(), vars={})
        shape = repr(replace(site, host=nameless, entry=None))
        if shape not in made:
            made[shape] = plan_host(site, items, base)
        plans.append(replace(made[shape], site=site))
    return plans


def _order(item: pytest.Item) -> tuple[int, bool, bool, bool, float, bool]:
    """By rung. In one: what needs no module, the ladder that all stand on, then by subject."""
    subject, ladder = subject_of(item), has(item, "ladder")
    common = ladder and subject != "gpu"
    place: float = 0 if common else SUBJECTS.index(subject)
    early = has(item, "stock")
    if has(item, "steady"):  # a drive is slow for a while afterwards, so all else is measured first
        early, place = False, SUBJECTS.index("module") - 0.5
    return rung(item), has(item, "recheck"), not early, not common, place, not ladder


def _gets_standin(site: Site, item: pytest.Item) -> bool:
    return bool(has(item, "gpu") and site.host.vm and not (site.host.gpus or site.accel))


def _targets(site: Site, item: pytest.Item) -> list[Target | None]:
    host = site.host
    if not needs_target(item):
        return [None]
    if has(item, "shadow_doorbells"):
        return [s.target for s in (slots(host.vm) if host.vm else []) if s.drive.shadow_doorbells]
    # One target shows what there is to see of the stand-in GPU.
    if has(item, "once") or has(item, "iommu") or _gets_standin(site, item):
        scratch = [target for target in host.targets if target.scratch]
        return [*(scratch or host.targets)][:1]
    return [*host.targets]


def _why_not(site: Site, item: pytest.Item) -> str:
    host = site.host
    only_reads = has(item, "stock") and not has(item, "destructive")
    if site.targets_found and host.targets and needs_target(item) and not only_reads:
        return "a drive that is not listed is only read. Add it to `targets` in the inventory"
    for access in accesses_of(item).difference(host.accesses):
        return f"needs --via {access}, and this host is qualified via {', '.join(host.accesses)}"
    if has(item, "shadow_doorbells") and not _targets(site, item):
        return "needs a VM drive with `shadow_doorbells: true`, which --vm has"
    borrows = "drives" in getattr(item, "fixturenames", ())
    if has(item, "iommu") and borrows and not (host.vm and len(host.targets) > 1):
        return "needs a VM with two targets, which --vm has"
    if _gets_standin(site, item) and not needs_target(item):
        return "the VM has no GPU, and its stand-in serves only the tests with a drive"
    if (has(item, "vm_only") or has(item, "iommu")) and not host.vm:
        return "addresses a device that is not a target, so it runs only in a VM: use --vm"
    if has(item, "hazard") and not (host.vm or host.disposable):
        return "may crash the kernel: use --vm, or mark the host `disposable: true`"
    return ""
