"""The rates in docs/fleet.md, on made-up deliveries: `python -m tests.reports.false_alarms`."""

import itertools
import tempfile
from dataclasses import replace
from pathlib import Path

from tests.reports.made_up import Server, in_memory, servers
from tutti_qual.inventory.baseline import load_baseline
from tutti_qual.reports.baseline import limit_on
from tutti_qual.reports.differences import study
from tutti_qual.reports.learning import learn
from tutti_qual.reports.parts import Parts

HOSTS = 1200  # for each size of delivery
SLOWDOWNS = (0.08, 0.12, 0.2, 0.35)


def baseline_of(run):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "baseline.yaml")).write_text(learn([run], "a made-up run"))
        return load_baseline(path)


def misses(host, baseline):
    """The figures that the baseline would fail."""
    parts = Parts(host)
    limits = ((each, limit_on(each, baseline, parts)) for each in host.measurements)
    return [x for x, to in limits if to and replace(x, limit_min=to.min, limit_max=to.max).missed]


def false_alarms(size, hosts):
    """How many sound hosts are named, and how many fail the previous delivery's baseline."""
    named = failed = 0
    runs = (
        in_memory(servers(size, seed=f"delivery {n} of {size}")) for n in range(hosts // size + 1)
    )
    for before, run in itertools.pairwise(runs):
        named += sum(map(bool, study(run).differences.values()))
        baseline = baseline_of(before)
        failed += sum(bool(misses(host, baseline)) for host in run.hosts.values())
    return named, failed


def found(run, baseline, slowdown, trials=20):
    """How often one slow drive is named, and how often it fails its like's baseline."""
    named = failed = 0
    for seed in range(trials):
        slow = Server("slow", "slow drive", seed, slowdown).record()
        failed += bool(misses(slow, baseline))
        named += bool(study(replace(run, hosts={**run.hosts, "slow": slow})).differences["slow"])
    return f"{named} and {failed} of {trials}"


if __name__ == "__main__":
    for size in (2, 5, 40):
        print(f"{size} hosts: named and failed, of {HOSTS} sound: {false_alarms(size, HOSTS)}")
        sound = in_memory(servers(size - 1))
        for slowdown in SLOWDOWNS:
            print(f"  {slowdown:.0%} slower: {found(sound, baseline_of(sound), slowdown)}")
