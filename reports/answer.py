"""What a host's results amount to. Every page and the OCP stream say it in these words."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from tutti_qual.reports import claims
from tutti_qual.reports.levels import Standing, standings
from tutti_qual.reports.model import HostRecord, worst
from tutti_qual.reports.text import counted

UNFINISHED = "the run did not finish"


@dataclass(frozen=True)
class Answer:
    verdict: str
    state: str  # qualified, fail, incomplete, or for any other pass emulated or unqualified
    headline: str
    because: str
    levels: dict[str, Standing]
    signable: list[str]  # the levels that are met on real hardware


def answer_for(host: HostRecord, finished: bool) -> Answer:
    """Until a run has finished, no host has been held against its like, so none meets a level."""
    levels = {
        name: replace(level, met=False, missing=[UNFINISHED], covers="")
        if level.met and not finished
        else level
        for name, level in standings(host).items()
    }
    verdict = worst([host.verdict, "pass" if finished else "incomplete"])
    signable = [name for name, level in levels.items() if level.met and not level.emulated]
    state = verdict
    if verdict == "pass":
        state = "emulated" if host.emulated else "qualified" if signable else "unqualified"
    return Answer(verdict, state, *_words(host, state, levels, finished), levels, signable)


def highest(names: Collection[str]) -> list[str]:
    """Those of these levels that no other of them includes."""
    included = {claims.levels()[name].includes for name in names}
    return [name for name in claims.levels() if name in names and name not in included]


def _words(
    host: HostRecord, state: str, levels: dict[str, Standing], finished: bool
) -> tuple[str, str]:
    met = [name for name, level in levels.items() if level.met]
    if state == "qualified":
        shown = highest(met)
        covers = "; and ".join(levels[name].covers for name in shown)
        return f"Meets {' and '.join(shown)}", f"That covers {covers}."
    if state == "emulated":
        covered = f"It meets {' and '.join(highest(met))} in emulation. " * bool(met)
        return "Passed in emulation only", f"{covered}That qualifies software, never a device."
    if state == "unqualified":
        return "Meets no level", "The selected tests passed. That does not qualify a host."
    unmet = " or ".join(name for name in host.asked if name not in met)
    headline = f"Does not meet {unmet}" if unmet else "Failed" if state == "fail" else "Incomplete"
    counts = host.counts
    facts = [f"{counted(counts['failed'], 'test')} failed"] * bool(counts["failed"])
    facts += [f"{counted(counts['not_run'], 'test')} did not run"] * bool(counts["not_run"])
    facts += ["it ended early" if finished else UNFINISHED] * bool(host.cause or not finished)
    because = "; ".join(facts) or host.shortfall.removesuffix(".")
    return headline + " (emulated)" * host.emulated, f"{because[:1].upper()}{because[1:]}."
