"""Finds hosts of a run that are one machine, which leaves another untested in their name."""

import json
from collections import defaultdict

from tutti_native.errors import HOST_SETUP
from tutti_qual.inventory.ranges import fold
from tutti_qual.reports.model import HostRecord, Key, Result, RunRecord
from tutti_qual.reports.parts import DRIVE, Parts

TEST_ID = "lab::is_a_machine_of_its_own"
_KEY = TEST_ID, None


def judge_namesakes(run: RunRecord) -> list[tuple[str, Key]]:
    """Fail each of them. Returns the hosts and tests that changed."""
    machines: dict[str, list[str]] = defaultdict(list)
    for name, host in run.hosts.items():
        if identity := _identity(host):
            machines[identity].append(name)
    failures: dict[str, Result] = {}
    for names in (each for each in machines.values() if len(each) > 1):
        reason = (
            f"{', '.join(fold(names))} are one machine: each "
            f"answered as {run.hosts[names[0]].environment['machine']}, with the same drives. "
            "Check each one's `ssh:`, ~/.ssh/config and DNS, and run the right machine."
        )
        failures |= dict.fromkeys(names, Result(*_KEY, "", "failed", reason, HOST_SETUP))
    changed: list[tuple[str, Key]] = []
    for name, host in run.hosts.items():
        if host.results.pop(_KEY, None) != failures.get(name):
            changed.append((name, _KEY))
        if name in failures:
            host.results[_KEY] = failures[name]
    return changed


def _identity(host: HostRecord) -> str:
    """Cloned images share a node name, and a cloud's drives a serial, so it takes both.

    Entries that set the machine up in different ways share it on purpose.
    """
    if "machine" not in host.environment or host.emulated:
        return ""
    serials = sorted(filter(None, (drive.facts.get("serial") for drive in Parts(host).of(DRIVE))))
    facts = [host.environment.get(key) for key in ("machine", "product serial")]
    entry = {key: x for key, x in host.inventory.items() if key not in ("ssh", "tags", "vars")}
    return json.dumps([facts, serials, entry], sort_keys=True) if serials else ""
