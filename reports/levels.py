"""Which levels a host's results meet, and what the others lack."""

import itertools
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tutti_native.errors import DATA_CORRUPTION
from tutti_qual.reports import matrix
from tutti_qual.reports.claims import Claim, Level, levels
from tutti_qual.reports.culprit import attributed
from tutti_qual.reports.limits import BASELINE_CHECK, limit_gaps, limits_of
from tutti_qual.reports.provenance import Hardware
from tutti_qual.reports.text import counted

if TYPE_CHECKING:
    from tutti_qual.reports.model import HostRecord, Result

Place = tuple[str | None, int | None]  # a drive and a GPU; None is any

SCOPES: dict[str, Callable[[Hardware], Sequence[Place]]] = {
    "host": lambda has: [(None, None)],
    "drive": lambda has: [(drive, None) for drive in has.drives],
    "free drive": lambda has: [(drive, None) for drive in has.free],
    "drive set": lambda has: [(None, None)] * (len(has.free) > 1),
    "path set": lambda has: [(None, None)] * _has_a_matrix(has),
    "gpu": lambda has: [(None, gpu) for gpu in has.gpus],
    "gds gpu": lambda has: [(None, gpu) for gpu in has.gpus if has.gds],
    "drive and gpu": lambda has: list(itertools.product(has.free, has.gpus)) * (not has.stock_only),
}
_GPU_PARAMETER = re.compile(r"\[(?:.*-)?gpu(\d+)[]-]")
_MOST_NAMED = 4


@dataclass(frozen=True)
class Standing:
    """One level on one host."""

    met: bool
    missing: list[str]
    command: str  # what to run for an unmet level
    asked: bool
    emulated: bool
    covers: str  # the hardware that a met level speaks for, and any reservation

    def __str__(self) -> str:
        if self.met and self.emulated:
            return f"met in emulation only, which qualifies no device: {self.covers}"
        if self.met:
            return f"met for {self.covers}"
        more = f" (and {len(self.missing) - 1} more)" * (len(self.missing) > 1)
        return f"not met: {self.missing[0]}{more}"


def _has_a_matrix(has: Hardware) -> bool:
    return len(has.free) > 1 or (len(has.gpus) > 1 and bool(has.free or has.gds))


def standings(host: "HostRecord") -> dict[str, Standing]:
    return {name: standing(host, name) for name in levels()}


def standing(host: "HostRecord", name: str) -> Standing:
    level = levels()[name]
    names = {claim.name for claim in level.claims}
    bearing = [each for each in host.results.values() if not names.isdisjoint(each.claims)]
    # A level's own claims lead, since those of the one below are listed with that one.
    claims = sorted(level.claims, key=lambda claim: claim.level != name)
    lacks = (f"{claim.says}: {gap}" for claim in claims if (gap := _gap(host, claim, bearing)))
    missing = [*_unfit(host, level), *lacks, *_other_failures(host, level, names)]
    missing += limit_gaps(host, level) if "drive" in level.subjects else ()
    missing += matrix.gaps(host) if "matrix" in names else ()
    if missing and host.invocations and not any(each.every_file for each in host.invocations):
        missing.insert(0, "paths or --ignore narrowed the run, so its tests support no claim")
    return Standing(
        not missing,
        missing,
        _command(host, level) if missing else "",
        name in host.asked,
        host.emulated,
        "" if missing else _covers(host, level, bearing),
    )


def claim_gap(host: "HostRecord", claim: Claim) -> str:
    """What the host's results lack for one claim, or nothing."""
    gap = _gap(host, claim, [*host.results.values()])
    return gap or "".join(matrix.gaps(host) if claim.name == "matrix" else ())


def _unfit(host: "HostRecord", level: Level) -> Iterator[str]:
    """What no rerun can supply until the host or its entry changes."""
    has = host.hardware
    if not host.invocations and has == Hardware():
        yield "these results were recorded without the claims that they support"
    elif not has.drives and not has.gpus:
        yield "no drive or GPU was named or found"
    elif level.disposable:
        if not has.disposable:
            yield "it needs a VM, or a host marked `disposable: true`"
    elif level.writes and (kept := [each for each in has.free if each not in has.scratch]):
        yield f"no inventory marks {_some(kept)} `scratch: true`"
    elif level.writes and not has.scratch and not (has.gds and has.gpus):
        yield "no scratch drive or `gds_dir` is declared, so there is no path to test"
    elif not any(SCOPES[x.each](has) for x in level.claims if x.level == level.name):
        yield "the host has no device that this level's own claims are about"


def _gap(host: "HostRecord", claim: Claim, bearing: Sequence["Result"]) -> str:
    results = [each for each in bearing if claim.name in each.claims]
    for outcome, words in (("failed", "failed"), ("not_run", "did not run")):
        if number := sum(each.outcome == outcome for each in results):
            return f"{counted(number, 'test')} {words}"
    ran = [each for each in results if each.outcome != "skipped" and each.is_test]
    # A stand-in speaks only for a machine that is emulated as a whole.
    real = [x for x in ran if not x.emulated or (host.emulated and host.hardware.drives)]
    enough = [each for each in real if each.emulated or each.seconds_tested >= claim.seconds]
    places = SCOPES[claim.each](host.hardware)
    if bare := [place for place in places if not any(_is_at(each, place) for each in enough)]:
        where = f" on {_some([_name(place) for place in bare])}" * (bare != [(None, None)])
        if any(_is_at(each, bare[0]) for each in real):
            return f"tested for less than {claim.seconds:g} s{where}"
        stood_in = any(_is_at(each, bare[0]) for each in ran)
        return f"tested only with a stand-in{where}" if stood_in else f"not tested{where}"
    ways = {each.via for each in enough} - {""}
    if claim.every_access and ways and (lacking := set(host.hardware.via) - ways):
        return f"not tested via {min(lacking)}"
    if claim.each == "gds gpu" and isinstance(host.inventory.get("gds_dir"), list):
        folders = (host.environment.get(f"gpu {gpu} gds folders left out") for _, gpu in places)
        if untested := next((each for each in folders if each not in (None, "none")), ""):
            return f"not tested in {untested}"
    left_out = sum(claim.name in claims for claims in host.left_out.values())
    return f"{counted(left_out, 'test')} left out" if left_out and (places or ran) else ""


def _other_failures(host: "HostRecord", level: Level, claims: set[str]) -> Iterator[str]:
    if host.cause:
        yield "the run did not reach its end"
    about = [x for x in attributed(host) if not {x.subject, *x.blames}.isdisjoint(level.subjects)]
    failed = [each for each in about if each.outcome == "failed" and claims.isdisjoint(each.claims)]
    if failed:
        yield f"{counted(len(failed), 'other test')} failed, such as {failed[0].id}"
    for each in about:
        corrupt = (a.outcome == "failed" and a.category == DATA_CORRUPTION for a in each.attempts)
        if each.outcome != "failed" and each.category != DATA_CORRUPTION and any(corrupt):
            yield f"{each.id} found corrupt data in an earlier run. Mend that, and use a new folder"


def _is_at(result: "Result", place: Place) -> bool:
    drive, gpu = place
    if drive not in (None, result.target):
        return False
    found = _GPU_PARAMETER.search(result.id)
    return gpu is None or (found is not None and int(found[1]) == gpu)


def _name(place: Place) -> str:
    drive, gpu = place
    return " with ".join(filter(None, [drive, None if gpu is None else f"GPU {gpu}"]))


def _some(names: Sequence[str]) -> str:
    rest = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    return ", ".join(names[:_MOST_NAMED]) + rest


def _covers(host: "HostRecord", level: Level, bearing: Sequence["Result"]) -> str:
    has = host.hardware
    hardware = f"{counted(len(has.drives), 'drive')} and {counted(len(has.gpus), 'GPU')}"
    accepts = level.writes and not level.disposable
    hardware += " via stock only" * (has.stock_only and accepts)
    reservations = {
        "in use and only read": (len(has.drives) - len(has.free)) * accepts,
        "with GDS not shown to be direct": _gpus_not_direct(host) * accepts,
        "waived": sum(each.outcome == "waived" for each in bearing),
        "flaky": sum(each.flaky for each in bearing),
        "of the doctor's checks unread": sum(
            each.outcome == "skipped" and not each.is_test for each in bearing
        ),
    }
    if level.disposable:
        hardware = "the module"
    parts = [hardware, *(f"{n} {what}" for what, n in reservations.items() if n)]
    if coverage := host.results.get((BASELINE_CHECK, None)):
        held = coverage.outcome == "passed"
        parts.append("held against a baseline" if held else "not covered in full by its baseline")
    elif accepts and host.inventory and not limits_of(host):
        parts.append("no limits set")
    if accepts and (named := matrix.bottlenecks(host)):
        parts.append(f"{counted(named, 'bottleneck')} named by the matrix")
    if accepts and host.subjects.get("module") == "fail":
        parts.append("on a module that failed")
    excused = [each for each in bearing if each.emulated and each.outcome == "passed"]
    for claim in level.claims:  # only an emulated test may be shorter than its claim asks
        if any(x.seconds_tested < claim.seconds for x in excused if claim.name in x.claims):
            parts.append(f"{claim.name} under {claim.seconds:g} s")
    return ", ".join(parts)


def _gpus_not_direct(host: "HostRecord") -> int:
    """The inventory can accept such a GDS path, but the level must not hide it."""
    paths = (host.environment.get(f"gpu {gpu} gds path", "direct") for gpu in host.hardware.gpus)
    return sum(not path.startswith("direct") for path in paths)


def _command(host: "HostRecord", level: Level) -> str:
    has, words = host.hardware, ["tutti-qual", "run", f"--level={level.name}", *host.reached_by]
    if level.disposable and not has.disposable:
        module = (word for word in host.reached_by if word.startswith("--module-"))
        return shlex.join([*words[:3], "--vm", *module])
    if not host.virtual:
        if set(has.drives) - set(has.listed_drives):
            words += [f"--tgt={drive}" for drive in has.drives]
        if set(has.gpus) - set(has.listed_gpus) - ({0} if len(has.gpus) == 1 else set()):
            words += [f"--gpu={gpu}" for gpu in has.gpus]
        if not has.drives and not has.gpus:
            words.append("--tgt=BDF")
        if level.writes and not any(word.startswith("--inventory") for word in words):
            words.append("--inventory=FILE")
        words += ["--allow-destructive"] * level.writes
    return shlex.join(words)
