"""A host's standing and provenance as named lines, for formats that have no place of their own."""

import json

from tutti_qual.inventory.model import waivers_in
from tutti_qual.reports.answer import answer_for
from tutti_qual.reports.archive import links
from tutti_qual.reports.model import HostRecord
from tutti_qual.reports.text import printable
from tutti_qual.reports.waivers import described

EMULATED_MEANING = "qualifies software, never a device"
_LEADING_FACTS = 3


def facts_of(host: HostRecord, finished: bool = True) -> dict[str, str]:
    """Allure shows only the first few until it is asked for more."""
    answer = answer_for(host, finished)
    head = {"host": host.name, "verdict": answer.verdict}
    if host.cause:
        head["cause"] = host.cause
    if emulated := sum(result.emulated for result in host.results.values()):
        head["emulated"] = f"{emulated} of {len(host.results)} results: {EMULATED_MEANING}"
    own = {f"subject {name}": verdict for name, verdict in host.subjects.items()}
    for name, level in answer.levels.items():
        own[f"level {name}"] = str(level) + f". Run: {level.command}" * bool(level.command)
    own |= {label: f"{file}, beside this page" for file, label in links(host).items()}
    own |= provenance_of(host)
    notes = {f"note {number}": note for number, note in enumerate(host.notes, 1)}
    identity = dict(list(host.facts.items())[:_LEADING_FACTS])
    return {**head, **identity, **own, **host.facts, **notes, **own, **head}


def provenance_of(host: HostRecord) -> dict[str, str]:
    facts: dict[str, str] = {}
    for number, each in enumerate(host.invocations, 1):
        of = f" of run {number}" * (len(host.invocations) > 1)
        facts |= {f"tool{of}": str(each.tool), f"command{of}": each.command}
        facts[f"selection{of}"] = each.selection
        facts |= {f"baseline{of}": each.baseline} if each.baseline else {}
    for test, entry in host.waivers.items():
        facts[f"waiver for {test}"] = "; ".join(map(described, waivers_in(entry)))
    if host.inventory:
        facts["inventory entry"] = json.dumps(host.inventory, ensure_ascii=False)
    return {printable(key): printable(text) for key, text in facts.items()}
